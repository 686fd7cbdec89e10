# Rewrites the list of 32-bit words in INPUT as 16-bit ones in OUTPUT, which shaders.cc expands.
# Nearly all of them are small operands or the heads of short instructions.
file(READ "${INPUT}" words)
string(REGEX REPLACE "0x0000([0-7]...)" "0X\\1" words "${words}")
string(REGEX REPLACE "0x00([0-7].)00(..)" "0X8000|0X\\1\\2" words "${words}")
string(REGEX REPLACE "0x(....)(....)" "0X8000,0X\\1,0X\\2" words "${words}")
file(WRITE "${OUTPUT}" "${words}")
