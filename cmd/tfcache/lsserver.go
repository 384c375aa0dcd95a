package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/usertext"
)

// listServer is ls for a server, which knows of no unit's links and no unpacked files.
func listServer(cmd *cobra.Command, g *globals, words []string, asJSON bool) error {
	if g.Offline || typed(cmd.Flags(), "storage") {
		return remedy.Add(errors.New("--server asks the server for its list, so it cannot go with --offline or --storage"), "leave out one of them")
	}
	server, err := g.serverClient(cmd.Context())
	if err != nil {
		return err
	}
	list, err := server.Packages(cmd.Context())
	if err != nil {
		return err
	}
	var lines []listing
	for _, p := range list.Packages {
		name := packageName{Provider: p.Provider, Version: p.Version, Platform: p.Platform.String()}
		lines = append(lines, listing{packageName: name, Via: p.Via, Digest: p.Digest, Size: p.Size, LastUsed: p.LastUse})
	}
	for _, c := range list.Clients {
		name := packageName{Client: c.Client, Version: c.Version, Platform: c.Platform.String()}
		lines = append(lines, listing{packageName: name, Digest: c.Digest, Size: c.Size, LastUsed: c.LastUse})
	}
	for _, m := range list.Modules {
		lines = append(lines, listing{packageName: packageName{Module: m.Module, Version: m.Version}, Digest: m.Digest, Size: m.Size, LastUsed: m.LastUse})
	}
	own, err := listPublishedOn(cmd.Context(), server)
	lines = append(lines, own...)
	if list.Warning != "" {
		err = errors.New(usertext.Printable(list.Warning))
	}
	return errors.Join(err, printMatching(cmd, lines, words, asJSON))
}
