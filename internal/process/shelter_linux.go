package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

const shell = "/bin/sh"

// shelterScript waits for an empty line, which dismisses it. If its input ends
// instead, its parent is dead: it asks the child to stop, unless it was told to
// keep quiet, and reads the child's output to the end.
const shelterScript = `ask=kill
while read -r line; do [ "$line" = quiet ] || exit; ask=:; done
$ask -TERM "$1"; cat <&3 & cat <&4; wait`

func canShelter() bool {
	_, err := os.Stat(shell)
	return err == nil
}

func newShelter(child *exec.Cmd) *shelter {
	keeper := exec.Command(shell, "-c", shelterScript, "tfcache-shelter", strconv.Itoa(child.Process.Pid))
	keeper.Env = []string{"PATH=/bin:/usr/bin:" + os.Getenv("PATH")}
	keeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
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
		keeper.ExtraFiles = append(keeper.ExtraFiles, end)
	}
	lifeline, err := keeper.StdinPipe()
	if err != nil || keeper.Start() != nil {
		return nil
	}
	return &shelter{keeper, lifeline}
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
