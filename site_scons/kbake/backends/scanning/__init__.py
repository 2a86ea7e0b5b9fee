"""Works out which files a C preprocessor or an assembler reads, or could read. Several back ends use it."""
