package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

func listProcesses() (all []relation) {
	entries, _ := os.ReadDir("/proc") // without it, only the child itself is interrupted
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The file reads "pid (name) state parent group ...", and a name may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		process, state := relation{pid: pid}, ""
		if _, err := fmt.Sscan(string(stat[strings.LastIndexByte(string(stat), ')')+1:]), &state, &process.parent, &process.group); err == nil {
			all = append(all, process)
		}
	}
	return all
}
