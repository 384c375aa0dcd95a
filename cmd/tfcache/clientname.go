package main

import (
	"strings"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/orchestrator"
	"github.com/tfcache/tfcache/registry"
)

func nameOfClient(a clientrelease.Archive) packageName {
	return packageName{Client: string(a.Product), Version: a.Version.String(), Platform: a.Platform.String()}
}

// andClients adds the clients, if there are any, to what [amountOf] has listed.
func andClients(amount string, clients int) string {
	if clients == 0 {
		return amount
	}
	return strings.NewReplacer(", and ", ", ", " and ", ", ").Replace(amount) + " and " + quantity.Count(clients, "client")
}

// archivesOf identifies the clients that were warmed.
func archivesOf(warmed []orchestrator.WarmedClient) (ids []layout.ClientArchive, _ error) {
	for _, one := range warmed {
		version, err := registry.ParseVersion(one.Version)
		if err != nil {
			return nil, err
		}
		release := clientrelease.Release{Product: clientrelease.Product(one.Name), Version: version}
		ids = append(ids, layout.ClientArchive{Archive: release.Zip(one.Platform), Digest: one.Digest})
	}
	return ids, nil
}
