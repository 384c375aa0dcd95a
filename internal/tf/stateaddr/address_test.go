package stateaddr

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// locate reads a backend from words like "s3 bucket=b key=k @blue AWS_ENDPOINT_URL=x". A
// name in capitals is a variable, "?" is a computed value, and "+" stands for a space.
func locate(text string) (Address, error) {
	words, settings, workspace := strings.Fields(text), map[string]string{}, "default"
	b := Backend{Type: words[0], Dir: "unit"}
	for _, word := range words[1:] {
		switch name, value, _ := strings.Cut(strings.ReplaceAll(word, "+", " "), "="); {
		case word[0] == '@':
			workspace = word[1:]
		case name == strings.ToUpper(name):
			b.Env = append(b.Env, name+"="+value)
		default:
			settings[name] = value
		}
	}
	b.Setting = func(name string) (string, error) {
		if settings[name] == "?" {
			return "", errors.New("its " + name + " is computed")
		}
		return settings[name], nil
	}
	return b.Locate(workspace, filepath.ToSlash)
}

func TestEachBackendPlacesAWorkspaceAsTheClientDoes(t *testing.T) {
	for backend, want := range map[string]string{
		"local":                              "local state unit/terraform.tfstate",
		"local path=../s/a @blue":            "local state unit/terraform.tfstate.d/blue/terraform.tfstate",
		"s3 bucket=b key=k @blue":            "s3 state b/env:/blue/k",
		"oci namespace=n bucket=b @blue":     "oci state n/b/tf-state-env/blue/terraform.tfstate",
		"gcs bucket=b prefix=/p/":            "gcs state b/p/default.tfstate",
		"oss bucket=b":                       "oss state b/env:/terraform.tfstate",
		"cos bucket=b prefix=p key=k @blue":  "cos state b/p/blue/k",
		"pg PG_SCHEMA_NAME=net @blue":        "pg state net.states/blue",
		"consul path=a/b @blue":              "consul state a/b-env:blue",
		"kubernetes secret_suffix=net":       "kubernetes state default/tfstate-default-net",
		"http TF_HTTP_ADDRESS=https://h/net": "http state https://h/net",

		"s3 bucket=b key=k workspace_key_prefix=?":                      "s3 state b/k",
		"azurerm storage_account_name=s container_name=c key=k @blue":   "azurerm state s/c/kenv:blue",
		"remote organization=o workspaces.prefix=net- @prod":            "remote state app.terraform.io/o/net-prod",
		"cloud TF_CLOUD_ORGANIZATION=o TF_CLOUD_HOSTNAME=tfe.test @net": "remote state tfe.test/o/net",

		"s3 bucket=b":          "it has no key",
		"s3 bucket=? key=k":    "its bucket is computed",
		"pg conn_str=?":        "its conn_str is computed",
		"cloud organization=o": "it names no workspace",
		"etcd":                 "the etcd backend is not followed",
	} {
		address, err := locate(backend)
		got := address.String()
		if err != nil {
			got = err.Error()
		}
		if got != want || address.Known() != (err == nil) {
			t.Errorf("%s gives %q, want %q", backend, got, want)
		}
	}
}

func TestTheWholeAddressIsCompared(t *testing.T) {
	const s3, pg = "s3 bucket=b key=k ", "pg conn_str=postgres://me:pw@db/states"
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{s3 + "@blue", "s3 bucket=b key=env:/blue/k", true},
		{s3 + "@blue", s3 + "@green", false},
		{s3 + "workspace_key_prefix=a @blue", s3 + "workspace_key_prefix=b @blue", false},
		{s3 + "workspace_key_prefix=a", s3 + "workspace_key_prefix=b", true},
		{s3, s3 + "endpoints.s3=https://s3.eu-west-1.amazonaws.com", true},
		{s3 + "region=?", s3 + "region=eu-west-1", true},
		{s3 + "region=us-gov-west-1", s3 + "AWS_REGION=us-gov-east-1", true},
		{s3 + "region=us-gov-west-1", s3 + "region=cn-north-1", false},
		{"oci namespace=n bucket=b region=a", "oci namespace=n bucket=b region=a key=terraform.tfstate", true},
		{"oci namespace=n bucket=b region=a", "oci namespace=n bucket=b region=b", false},
		{s3, s3 + "endpoints.s3=http://minio:9000", false},
		{s3 + "endpoint=http://localhost:9000/", s3 + "AWS_ENDPOINT_URL_S3=http://127.0.0.1:9000", true},
		{pg, "pg PG_CONN_STR=host=DB+port=5432+dbname='states'+user=reader", true},
		{pg, "pg PGHOST=db PGDATABASE=states", true},
		{pg, pg + "?sslmode=disable", true},
		{pg, pg + "2", false},
		{pg, pg + "?port=6432", false},
		{pg, pg + " schema_name=other", false},
		{pg, pg + " table_name=other", false},
		{"http address=https://a:b@h:443/s?x=1&y=2", "http address=https://H/s?y=2&x=1", true},
		{"http address=https://h/s?name=a", "http address=https://h/s?name=b", false},
		{"consul path=a", "consul path=a address=http://localhost:8500", true},
		{"consul path=a", "consul path=a CONSUL_HTTP_ADDR=other:8500", false},
		{"kubernetes secret_suffix=a config_context=dev", "kubernetes secret_suffix=a KUBE_CTX=dev", true},
		{"kubernetes secret_suffix=a config_context=dev", "kubernetes secret_suffix=a config_context=prod", false},
		{"cloud organization=o workspaces.name=net-prod", "remote organization=o workspaces.prefix=net- @prod", true},
		{"cloud organization=o workspaces.name=net", "cloud organization=o workspaces.name=net hostname=tfe.test", false},
	} {
		a, _ := locate(c.a)
		b, _ := locate(c.b)
		if !a.Certain() || !b.Certain() || (a == b) != c.same || a.MayBe(b) != c.same {
			t.Errorf("%q is %v and %q is %v; want the same: %v", c.a, a, c.b, b, c.same)
		}
	}
}

func TestABucketInAnotherPartitionIsAnotherBucket(t *testing.T) {
	commercial, _ := locate("s3 bucket=b key=k region=us-east-1")
	government, _ := locate("s3 bucket=b key=k region=us-gov-west-1")
	byProfile, _ := locate("s3 bucket=b key=k")
	if commercial == government || !byProfile.MayBe(government) {
		t.Errorf("got %#v and %#v", commercial, government)
	}
}

func TestAServerThatIsNotKnownLeavesAnAddressUncertain(t *testing.T) {
	computed, _ := locate("s3 bucket=b key=k endpoint=?")
	minio, _ := locate("s3 bucket=b key=k endpoint=minio:9000")
	unconnected, _ := locate("pg")
	database, _ := locate("pg conn_str=postgres://db/states")
	if computed.Certain() || !computed.MayBe(minio) || unconnected.Certain() || unconnected.MayBe(database) {
		t.Errorf("got %#v and %#v", computed, unconnected)
	}
}

func TestAnAddressHoldsNoSecret(t *testing.T) {
	for _, backend := range []string{
		"pg conn_str=postgres://me:hunter2@db/states", "pg conn_str=postgres://me:1/hunter2@db/states", "pg conn_str=host=db+password=hunter2",
		"http address=https://me:hunter2@h/s", "http address=https://h/s?token=hunter2", "http address=https://me:x/hunter2@h/s",
		"http address=https://me:1/hunter2@h/s", "http address=me:hunter2@h", "consul path=a address=me:hunter2@h",
	} {
		if address, err := locate(backend); err != nil || strings.Contains(fmt.Sprintf("%v %#v", address, address), "hunter2") {
			t.Errorf("%s gives %v, %v", backend, address, err)
		}
	}
}
