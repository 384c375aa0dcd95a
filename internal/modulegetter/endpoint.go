package modulegetter

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

// Redirection is a digest of the settings that send an address to another server than it
// names, as an emulator's do, or "" if there are none. What each leads to is cached apart.
// dir and env are the unit's.
func Redirection(address, dir string, env []string) string {
	var settings []string
	switch KindOf(address) {
	case S3:
		settings = append(awsConfigEndpoints(dir, env), getenv(env, "AWS_ENDPOINT_URL"), getenv(env, "AWS_ENDPOINT_URL_S3"))
		if slices.Max(settings) != "" {
			settings = append(settings, getenv(env, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"))
		}
	case GCS:
		settings = []string{getenv(env, "STORAGE_EMULATOR_HOST"), getenv(env, "GOOGLE_CLOUD_UNIVERSE_DOMAIN")}
	}
	if strings.Join(settings, "") == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", settings)))
}

// awsConfigEndpoints returns the chosen profile, and the lines of AWS's config and
// credentials files that decide its endpoint. It returns none if they set no endpoint.
func awsConfigEndpoints(dir string, env []string) (lines []string) {
	home, setsEndpoint := cmp.Or(getenv(env, "HOME"), getenv(env, "USERPROFILE")), false
	for _, path := range []string{
		cmp.Or(getenv(env, "AWS_CONFIG_FILE"), filepath.Join(home, ".aws", "config")),
		cmp.Or(getenv(env, "AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(home, ".aws", "credentials")),
	} {
		text, _ := userfile.ReadRegular(userpath.From(dir, path), userfile.Settings) // the SDK cannot read it either
		for line := range strings.Lines(string(text)) {
			line = strings.TrimSpace(line)
			isEndpoint := strings.Contains(strings.ToLower(line), "endpoint_url")
			if isEndpoint || strings.HasPrefix(line, "[") || strings.HasPrefix(line, "services") {
				lines, setsEndpoint = append(lines, line), setsEndpoint || isEndpoint
			}
		}
	}
	if !setsEndpoint {
		return nil
	}
	return append(lines, cmp.Or(getenv(env, "AWS_PROFILE"), getenv(env, "AWS_DEFAULT_PROFILE")))
}

func getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if key, value, _ := strings.Cut(entry, "="); key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}
