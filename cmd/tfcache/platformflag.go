package main

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/registry"
)

// platformFlag is the text of --platform, which means the same to every command.
type platformFlag []string

func (p *platformFlag) bind(flags *pflag.FlagSet) {
	flags.StringArrayVar((*[]string)(p), "platform", nil, "a platform, as `os_arch`; repeat it, or list several with commas (default: the client's own)")
}

func (p platformFlag) parse() (platforms []registry.Platform, _ error) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(p, " "), ",", " ")) {
		platform, err := registry.ParsePlatform(strings.ToLower(word))
		if err != nil {
			return nil, err
		}
		platforms = append(platforms, platform)
	}
	return platforms, nil
}
