package console

import (
	"io"
	"os"

	"golang.org/x/sys/windows"
)

// takesEscapes asks a console to obey escape sequences, which older ones do not.
func takesEscapes(terminal io.Writer) bool {
	handle := windows.Handle(terminal.(*os.File).Fd())
	var mode uint32
	return windows.GetConsoleMode(handle, &mode) == nil && windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
