// <linux/kfd_ioctl.h> includes this header, which Debian's kernel headers lack, only for the integer types.
#include <linux/types.h>
