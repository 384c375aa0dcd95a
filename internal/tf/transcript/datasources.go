package transcript

import "strings"

// dataSourceReader finds the addresses of the data sources that a plan says it reads.
type dataSourceReader struct{ addresses []string }

func (d *dataSourceReader) addLine(line string) {
	if address, _, reads := strings.Cut(line, ": Reading..."); reads && line[0] != ' ' {
		d.addresses = append(d.addresses, address)
	}
}

func (d *dataSourceReader) addEvent(e event) {
	if e.Type == "apply_start" && e.Hook.Action == "read" {
		d.addresses = append(d.addresses, e.Hook.Resource.Addr)
	}
}
