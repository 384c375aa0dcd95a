package main

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tfcache/tfcache/cmd/tfcache/internal/settings"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/orchestrator"
)

// globals holds the settings that commands share. A flag is bound straight to
// its field of Options, unless complete has to convert it first.
type globals struct {
	orchestrator.Options
	cacheDir            string // complete makes it absolute, or the default
	serverText          string
	fastInit, fastPlan  bool
	reportUses          bool
	logLevel, logFormat string
	usersPath           string // PATH as it was given, before the shims were taken off it
	sources             *settings.Sources
}

// bind adds the flags that every command takes.
func (g *globals) bind(flags *pflag.FlagSet) {
	flags.StringVar(&g.cacheDir, "cache-dir", "", "the cache `folder` (default: tfcache in the user's cache folder)")
	flags.StringVar(&g.ClientPath, "tf-path", "", "the client `program` (default: each unit's own, else tofu, else terraform)")
	flags.IntVar(&g.Parallelism, "parallelism", 0, "how many clients run at once (default: twice the processors, and at least 4)")
	flags.StringVar(&g.serverText, "server", "", "the `URL` of a tfcache server")
	flags.BoolVar(&g.Offline, "offline", false, "make no request: use only what is cached")
	flags.Var(settings.Choice(&g.Link, orchestrator.LinkAuto, orchestrator.LinkSymlink, orchestrator.LinkCopy), "link", "how a provider reaches a unit; auto copies where it cannot link")
	flags.Var(settings.Choice(&g.logLevel, "info", "debug", "warn", "error"), "log-level", "the least level that is logged")
	flags.Var(settings.Choice(&g.logFormat, "text", "json"), "log-format", "the form of log lines")
	flags.String(settings.ConfigFlag, "", "an HCL `file` of settings: a path, or a git, https or S3 address (default: tfcache/config.hcl in the user's config folder)")
}

// complete checks the flags and fills in what depends on the machine.
func (g *globals) complete() (err error) {
	if g.Log, err = newLogger(g.logLevel, g.logFormat); err != nil {
		return err
	}
	if g.Parallelism < 0 {
		return remedy.Add(fmt.Errorf("--parallelism %d is below zero", g.Parallelism), "give 1 or more")
	}
	if g.Server, err = parseServer(g.serverText); err != nil {
		return err
	}
	given := g.cacheDir != ""
	if g.cacheDir, err = cacheFolder(g.cacheDir); err != nil {
		return err
	}
	if given { // only a cache that the user named gets copies of the notes
		g.CacheDir = g.cacheDir
	}
	g.NoUseReports = !g.reportUses
	g.OrdinaryInit, g.PlainPlan, g.UserAgent = !g.fastInit, !g.fastPlan, "tfcache/"+version()
	return g.bucket().check()
}

func cacheFolder(given string) (string, error) {
	base, below := os.UserCacheDir, "tfcache"
	if rest, home := strings.CutPrefix(given, "~/"); home { // no shell expands it in a file or after "="
		base, below = os.UserHomeDir, rest
	} else if given != "" {
		return filepath.Abs(given)
	}
	dir, err := base()
	if err != nil {
		return "", remedy.Add(fmt.Errorf("cannot place the cache: %w", err), "give --cache-dir")
	}
	return filepath.Join(dir, below), nil
}

// parseServer returns nil for no text, and else a URL whose path ends in "/".
func parseServer(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	server, err := url.Parse(strings.TrimRight(text, "/") + "/")
	if err != nil || server.Host == "" || server.Scheme != "https" && server.Scheme != "http" || server.User != nil || server.RawQuery != "" {
		// The text is left out: it may hold a password.
		return nil, fmt.Errorf("--server takes a URL like https://tfcache.example.com, with no password or query; a token goes in the CLI config or TF_TOKEN_<host>")
	}
	return server, nil
}

func newLogger(levelName, format string) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(levelName)
	config := zap.NewProductionEncoderConfig()
	config.TimeKey, config.EncodeTime = "time", zapcore.ISO8601TimeEncoder
	encoder := zapcore.NewJSONEncoder(config)
	if format == "text" {
		config.EncodeTime, config.EncodeDuration = zapcore.TimeEncoderOfLayout("15:04:05.000"), zapcore.StringDurationEncoder
		config.ConsoleSeparator = " "
		encoder = zapcore.NewConsoleEncoder(config)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(redact.Writer(os.Stderr))), level)), err
}
