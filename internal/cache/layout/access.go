package layout

import (
	"crypto/sha256"
	"encoding/hex"
)

// The folder of a server's sign-ins, with a bucket and with none.
const (
	ServerLogins = "v1/server/logins"
	LocalLogins  = Local + "/server/logins"
)

// Login is the key, in one of those folders, of the sign-in that a secret names.
func Login(folder, secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return folder + "/" + hex.EncodeToString(sum[:]) + ".json"
}

// Upstream is the key of the record of what a tier's upstream is, and what it restricts.
func Upstream(url string) string { return "v1/server/upstreams/" + ID(url) + ".json" }
