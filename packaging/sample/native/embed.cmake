# Writes dense.fatbin as a C array.
file(READ ${FOLDER}/dense.fatbin bytes HEX)
string(REGEX REPLACE "(................................)" "\\1\n" bytes "${bytes}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${bytes}")
file(WRITE ${FOLDER}/kernel.c "_Alignas(16) const unsigned char sample_kernel[] = {\n${bytes}};\n")
