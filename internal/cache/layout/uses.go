package layout

// The keys of a server's records of who uses which package: in its bucket, or else on its disk.
const (
	ServerUses = "v1/server/uses.json.gz"
	LocalUses  = Local + "/server/uses.json.gz"
)
