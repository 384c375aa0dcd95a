// Package planfile reads what little tfcache needs of a saved plan without starting
// a client, which would start the plan's providers.
package planfile

import (
	"archive/zip"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// modeField and destroyMode are "ui_mode" and "DESTROY" in the clients' planfile.proto.
	modeField   = 17
	destroyMode = 1

	maxPlanSize = 1 << 30
)

// Destroys reports whether a file is a plan that was made with -destroy. It is false
// for one that cannot be read, such as an encrypted one.
func Destroys(path string) bool {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer archive.Close()
	file, err := archive.Open("tfplan")
	if err != nil {
		return false
	}
	defer file.Close()
	plan, err := io.ReadAll(io.LimitReader(file, maxPlanSize))
	for err == nil && len(plan) > 0 {
		number, kind, size := protowire.ConsumeField(plan)
		if size < 0 {
			break
		}
		if number == modeField && kind == protowire.VarintType {
			mode, _ := protowire.ConsumeVarint(plan[protowire.SizeTag(number):])
			return mode == destroyMode
		}
		plan = plan[size:]
	}
	return false
}
