package process

import "golang.org/x/sys/unix"

func listProcesses() (all []relation) {
	listed, _ := unix.SysctlKinfoProcSlice("kern.proc.all") // without it, only the child itself is interrupted
	for _, process := range listed {
		all = append(all, relation{pid: int(process.Proc.P_pid), parent: int(process.Eproc.Ppid), group: int(process.Eproc.Pgid)})
	}
	return all
}
