# Writes rankle.1 into the current folder. The commands' options come from their --help, so the two cannot differ.
# Takes -DRANKLE=COMMAND and -DVERSION=VERSION.
set(COMMANDS "")
foreach(command run replay gate report watch doctor probe)
  execute_process(COMMAND ${RANKLE} ${command} --help OUTPUT_VARIABLE help OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  # Escapes for roff: backslashes, minus signs, and lines that would read as requests.
  string(REPLACE "\\" "\\e" help "${help}")
  string(REPLACE "-" "\\-" help "${help}")
  string(REGEX REPLACE "\n([.'])" "\n\\\\&\\1" help "${help}")
  string(APPEND COMMANDS ".SS rankle ${command}\n.nf\n${help}\n.fi\n")
endforeach()
string(STRIP "${COMMANDS}" COMMANDS)
configure_file(${CMAKE_CURRENT_LIST_DIR}/rankle.1.in rankle.1 @ONLY)
file(TOUCH rankle.1)
