// Package stateaddr knows where each of the clients' backends keeps a workspace's
// state, so that two configurations can be found to mean the same one.
package stateaddr

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/userpath"
)

// Backend is one as a unit, or a read of remote state, sets it up.
type Backend struct {
	// Type is a backend's label, or "cloud".
	Type string
	// Setting returns one like "bucket" or "workspaces.name", or "" if it is not set.
	// An error says why its value is not known.
	Setting func(name string) (string, error)
	// Dir and Env are the client's.
	Dir string
	Env client.Env
}

// Address is the whole address of a state. Two are equal if they name the same one.
// It holds no secret. The zero value is an address that is not known.
type Address struct {
	backend, name string
	// server is a digest of what tells one server from another, which may hold a secret.
	// It is zero for a backend whose names are the same everywhere.
	server [sha256.Size]byte
	// partition names a part of AWS, such as China, that has bucket names of its own. It is
	// empty for the main one, and where the region is not known.
	partition string
	// vague is set if the settings do not say which server it is.
	vague bool
}

// Known reports whether a is an address at all.
func (a Address) Known() bool { return a.backend != "" }

// Certain reports whether equal addresses are surely one state. If not, only the
// names are known to agree, and the servers may differ.
func (a Address) Certain() bool { return a.Known() && !a.vague }

// Server tells the state's server from others. It is an unsalted digest of what may be a secret.
func (a Address) Server() []byte { return a.server[:] }

// OnAnyServer is equal for addresses that differ in nothing but their server.
func (a Address) OnAnyServer() Address { return Address{backend: a.backend, name: a.name} }

// MayBe reports whether a read of a finds the state at other. An S3 bucket's name and
// a key say enough where an endpoint is computed, which a database's default schema does not.
func (a Address) MayBe(other Address) bool {
	if a.partition == "" || other.partition == "" { // the region may come from a profile
		a.partition = other.partition
	}
	return a == other || a.backend == "s3" && (a.vague || other.vague) && a.OnAnyServer() == other.OnAnyServer()
}

// String is like "s3 state bucket/env:/blue/app.tfstate".
func (a Address) String() string {
	if !a.Known() {
		return "an unknown state"
	}
	return a.backend + " state " + a.name
}

// Locate returns the address of a workspace's state, or says why it is not known.
// nameFile spells the absolute path of a local state, so that copies of a tree can agree.
func (b Backend) Locate(workspace string, nameFile func(path string) string) (Address, error) {
	l := &locator{Backend: b, workspace: workspace, at: Address{backend: b.Type}}
	switch b.Type {
	case "local":
		l.at.name = nameFile(l.localFile())
	case "s3":
		l.at.name = l.required("bucket") + "/" + l.objectKey(l.required("key"), "env:")
		l.onS3Server()
	case "oci":
		l.at.name = l.required("namespace") + "/" + l.required("bucket") + "/" + l.objectKey(l.optional("key", "terraform.tfstate"), "tf-state-env")
		l.inOCIRegion()
	case "gcs":
		l.at.name = path.Join(l.required("bucket"), l.optional("prefix", ""), workspace+".tfstate")
	case "azurerm", "azure":
		l.at.backend = "azurerm"
		l.at.name = l.required("storage_account_name") + "/" + l.required("container_name") + "/" + l.required("key") + l.suffix("env:")
	case "oss", "cos":
		prefix := l.optional("prefix", map[string]string{"oss": "env:"}[b.Type])
		l.at.name = path.Join(l.required("bucket"), prefix, l.suffix(""), l.optional("key", "terraform.tfstate"))
	case "pg":
		l.at.name = l.optional("schema_name", "terraform_remote_state", "PG_SCHEMA_NAME") + "." + l.optional("table_name", "states", "PG_TABLE_NAME") + "/" + workspace
		l.onDatabase()
	case "http":
		bare, query := splitURL(l.required("address", "TF_HTTP_ADDRESS"))
		l.at.name = redact.Address(bare)
		l.on(query)
	case "consul":
		l.at.name = strings.TrimPrefix(l.required("path"), "/") + l.suffix("-env:")
		l.on(hostOf(l.optional("address", "127.0.0.1:8500", "CONSUL_HTTP_ADDR")), l.optional("datacenter", ""), b.Env.Get("CONSUL_NAMESPACE"))
	case "kubernetes":
		l.at.name = l.optional("namespace", "default", "KUBE_NAMESPACE") + "/tfstate-" + workspace + "-" + l.required("secret_suffix")
		l.onCluster()
	case "remote", "cloud":
		l.at.backend, l.at.name = "remote", l.hostedName()
	case "":
		return Address{}, errors.New("it has no backend")
	default:
		return Address{}, fmt.Errorf("the %s backend is not followed", b.Type)
	}
	if l.err != nil {
		return Address{}, l.err
	}
	return l.at, nil
}

// locator builds one address, and keeps the first error.
type locator struct {
	Backend
	workspace string
	at        Address
	err       error
}

// optional returns a setting, or else the first of the backend's variables that is set, or else its default.
func (l *locator) optional(name, byDefault string, variables ...string) string {
	value, err := l.Setting(name)
	l.err = cmp.Or(l.err, err)
	for _, variable := range variables {
		value = cmp.Or(value, l.Env.Get(variable))
	}
	return cmp.Or(value, byDefault)
}

func (l *locator) required(name string, variables ...string) string {
	value := l.optional(name, "", variables...)
	if value == "" && l.err == nil {
		l.err = errors.New("it has no " + name)
	}
	return value
}

func (l *locator) named() bool { return l.workspace != "default" }

// suffix is what a workspace adds to a key. The default one adds nothing.
func (l *locator) suffix(separator string) string {
	if !l.named() {
		return ""
	}
	return separator + l.workspace
}

// objectKey is where a bucket keeps the workspace's state.
func (l *locator) objectKey(key, defaultPrefix string) string {
	if !l.named() {
		return key
	}
	return path.Join(l.optional("workspace_key_prefix", defaultPrefix), l.workspace, key)
}

func (l *locator) localFile() string {
	if l.named() {
		return userpath.From(l.Dir, filepath.Join(l.optional("workspace_dir", "terraform.tfstate.d"), l.workspace, "terraform.tfstate"))
	}
	return filepath.Clean(userpath.From(l.Dir, l.optional("path", "terraform.tfstate")))
}

// hostedName is like "app.terraform.io/acme/net-prod".
func (l *locator) hostedName() string {
	variables := func(name string) []string {
		if l.Type == "cloud" {
			return []string{name}
		}
		return nil
	}
	host := strings.ToLower(l.optional("hostname", "app.terraform.io", variables("TF_CLOUD_HOSTNAME")...))
	organization := l.required("organization", variables("TF_CLOUD_ORGANIZATION")...)
	name, prefix := l.optional("workspaces.name", ""), l.optional("workspaces.prefix", "")
	if name == "" && !l.named() {
		l.err = cmp.Or(l.err, errors.New("it names no workspace"))
	}
	return host + "/" + organization + "/" + cmp.Or(name, prefix+strings.TrimPrefix(l.workspace, prefix))
}
