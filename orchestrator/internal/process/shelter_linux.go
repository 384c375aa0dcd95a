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

// shelterScript waits for a line, which dismisses it. If its input ends instead,
// its parent is dead: it asks the child to stop, and reads its output to the end.
const shelterScript = `read -r line && exit; kill -TERM "$1"; cat <&3 & cat <&4; wait`

func canShelter() bool {
	_, err := os.Stat(shell)
	return err == nil
}

// shelter sees a started child out if this process is killed. Left alone, a
// client dies of SIGPIPE as it announces that it is stopping, with its state
// unsaved and locked and its providers still running. The kernel's own signal
// will not do either: it may come once for each of this process's threads, and
// a second one makes a client give up its state.
func shelter(child *exec.Cmd) (dismiss func()) {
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
		return func() {}
	}
	return func() {
		_, _ = io.WriteString(lifeline, "\n")
		_ = keeper.Wait()
	}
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
