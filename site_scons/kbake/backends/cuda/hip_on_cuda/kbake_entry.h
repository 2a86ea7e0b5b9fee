// nvcc compiles this after a job's sources. Host code that names a kernel template makes it instantiate that.
void *kbake_entry = (void *)&KBAKE_ENTRY;
