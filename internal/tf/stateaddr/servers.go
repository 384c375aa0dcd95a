package stateaddr

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tfcache/tfcache/internal/userpath"
)

// on notes what tells the state's server from others.
func (l *locator) on(parts ...string) { l.at.server = sha256.Sum256(fmt.Appendf(nil, "%q", parts)) }

// hostOf returns the host and port of a URL, whose scheme may be left out, in one spelling.
func hostOf(address string) string {
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return address
	}
	if port := parsed.Port(); port != "" && port != "80" && port != "443" {
		return net.JoinHostPort(hostName(parsed.Hostname()), port)
	}
	return hostName(parsed.Hostname())
}

func hostName(host string) string {
	if host = strings.ToLower(host); host == "127.0.0.1" || host == "::1" {
		return "localhost"
	}
	return host
}

// splitURL returns a URL without its login and query, and that query with its parameters in order.
func splitURL(address string) (bare, query string) {
	parsed, err := url.Parse(address)
	// A password with a slash in it leaves its "@" in the path.
	if err != nil || parsed.Host == "" || strings.Contains(parsed.Path, "@") {
		return "at an address that may hold a password", address
	}
	return parsed.Scheme + "://" + hostOf(address) + parsed.EscapedPath(), parsed.Query().Encode()
}

func (l *locator) onS3Server() {
	failed := l.err
	endpoint := l.optional("endpoints.s3", "")
	if endpoint == "" {
		endpoint = l.optional("endpoint", "", "AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL")
	}
	l.at.vague = failed == nil && l.err != nil
	region := l.optional("region", "", "AWS_REGION", "AWS_DEFAULT_REGION")
	l.err = failed // neither setting is needed for an address
	// Every one of Amazon's own endpoints leads to the same buckets, within a partition.
	if endpoint != "" && !l.at.vague && !strings.HasSuffix(hostOf(endpoint), ".amazonaws.com") {
		l.on(hostOf(endpoint))
	} else {
		l.at.partition = partitionOfRegion.FindString(region)
	}
}

var partitionOfRegion = regexp.MustCompile(`^(?:cn|eusc|us-gov|\w+-iso\w*)-`)

// inOCIRegion notes the region, as each has bucket names of its own. Without one, a profile supplies it.
func (l *locator) inOCIRegion() {
	region := l.optional("region", "")
	l.at.vague = region == ""
	l.on(region)
}

func (l *locator) onCluster() {
	if host := l.optional("host", "", "KUBE_HOST"); host != "" {
		l.on(hostOf(host))
		return
	}
	file := cmp.Or(l.optional("config_path", "", "KUBE_CONFIG_PATH"), l.optional("config_paths", "", "KUBE_CONFIG_PATHS"))
	if file != "" && !strings.HasPrefix(file, "~") {
		file = filepath.Clean(userpath.From(l.Dir, file))
	}
	l.on(file, l.optional("config_context", "", "KUBE_CTX"), l.optional("config_context_cluster", "", "KUBE_CTX_CLUSTER"))
}

// onDatabase reads a connection string as libpq does, with its variables for what the string leaves out.
func (l *locator) onDatabase() {
	text := l.optional("conn_str", "", "PG_CONN_STR")
	given := connectionParameters(text)
	get := func(name, variable, byDefault string) string {
		return cmp.Or(given[name], l.Env.Get(variable), byDefault)
	}
	host, database := get("host", "PGHOST", ""), get("dbname", "PGDATABASE", get("user", "PGUSER", ""))
	// With nothing at all, a later step must supply the connection, and may give each unit its own.
	l.at.vague = text == "" && host == "" && database == ""
	l.on(hostName(cmp.Or(host, "localhost")), get("port", "PGPORT", "5432"), database, get("service", "PGSERVICE", ""), given["unparsed"])
}

var connectionParameter = regexp.MustCompile(`(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|(\S*))`)

// connectionParameters reads a URL, or words like "host=db dbname=states".
func connectionParameters(text string) map[string]string {
	given := map[string]string{}
	if !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://") {
		for _, match := range connectionParameter.FindAllStringSubmatch(text, -1) {
			given[match[1]] = match[2] + match[3]
		}
		return given
	}
	parsed, err := url.Parse(text)
	if err != nil {
		return map[string]string{"unparsed": text}
	}
	given["host"], given["port"] = parsed.Hostname(), parsed.Port()
	given["user"], given["dbname"] = parsed.User.Username(), strings.TrimPrefix(parsed.Path, "/")
	for name, values := range parsed.Query() {
		given[name] = values[0]
	}
	return given
}
