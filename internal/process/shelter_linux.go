package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

const shellPath = "/bin/sh"

// shelterScript exits when it reads an empty line. If its input ends instead,
// tfcache is dead: it asks the child to stop, unless it has read "quiet", and
// then reads the child's output to the end.
const shelterScript = `ask=kill
while read -r line; do [ "$line" = quiet ] || exit; ask=:; done
$ask -TERM "$1"; cat <&3 & cat <&4; wait`

func canShelter() bool {
	_, err := os.Stat(shellPath)
	return err == nil
}

func newShelter(child *exec.Cmd) *shelter {
	shell := exec.Command(shellPath, "-c", shelterScript, "tfcache-shelter", strconv.Itoa(child.Process.Pid))
	shell.Env = []string{"PATH=/bin:/usr/bin:" + os.Getenv("PATH")}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	for i, stream := range []io.Writer{child.Stdout, child.Stderr} {
		path := os.DevNull
		if _, inherited := stream.(*os.File); stream != nil && !inherited {
			path = fmt.Sprintf("/proc/%d/fd/%d", child.Process.Pid, i+1)
		}
		end, err := openReadEnd(path)
		if err != nil { // the child has ended, or there is no /proc
			end, _ = openReadEnd(os.DevNull)
		}
		defer end.Close()
		shell.ExtraFiles = append(shell.ExtraFiles, end)
	}
	stdin, err := shell.StdinPipe()
	if err != nil || shell.Start() != nil {
		return nil
	}
	return &shelter{shell, stdin}
}

// openReadEnd does not wait for a writer, as the child may have ended already.
func openReadEnd(path string) (*os.File, error) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.SetNonblock(fd, false); err != nil {
		_ = syscall.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}
