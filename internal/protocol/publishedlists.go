package protocol

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/published"
)

// listForm says which of a package's version lists is asked for.
type listForm struct{ mirror, withWithdrawn bool }

// listKey holds all that a list's reply depends on, but for the time.
type listKey struct {
	list *published.List
	host svchost.Hostname
	form listForm
	// waits is set if versions that are too new are left out.
	waits bool
}

// listReplies saves encoding a long list for each request. It drops all that it holds
// every second, or when that has grown too large.
type listReplies struct {
	mu      sync.Mutex
	replies map[listKey][]byte
	size    int
	until   time.Time
}

func (c *listReplies) get(key listKey, build func() ([]byte, error)) ([]byte, error) {
	c.mu.Lock()
	if now := time.Now(); now.After(c.until) || c.size > 32<<20 {
		c.replies, c.size, c.until = map[listKey][]byte{}, 0, now.Add(time.Second)
	}
	reply := c.replies[key]
	c.mu.Unlock()
	if reply != nil {
		return reply, nil
	}
	reply, err := build()
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.replies[key], c.size = reply, c.size+len(reply)
	}
	return reply, err
}

func (p *Published) list(kind published.Kind, form listForm) http.HandlerFunc {
	return p.json(func(w *Response, r *http.Request) ([]byte, error) {
		name, err := PublishedName(r, kind)
		if err != nil {
			return nil, err
		}
		host := AskedHost(r)
		policy, ruled := p.Rules(), ruledName(name, host)
		own, err := policy.For(ruled)
		if err != nil {
			return nil, err
		}
		w.Rules = own.Limits()
		list, err := p.Store.List(r.Context(), name, WantsFresh(r))
		if err != nil {
			return nil, err
		}
		waits := policy.Waits(ruled) && !CallerWaits(r)
		return p.lists.get(listKey{list, host, form, waits}, func() ([]byte, error) {
			var refusal error
			offered := slices.DeleteFunc(slices.Clone(list.Versions), func(summary published.Summary) bool {
				err := own.Check(string(summary.Version))
				if err == nil && waits {
					if wait := policy.Wait(ruled, string(summary.Version), summary.Published, p.Now()); wait != nil {
						err = wait
					}
				}
				if err != nil {
					refusal = err
				}
				return err != nil
			})
			if len(offered) == 0 {
				return nil, refusal
			}
			return encodeList(kind, offered, form)
		})
	})
}

// listedVersion is an entry in the list of either registry protocol.
type listedVersion struct {
	Version   published.Version `json:"version"`
	Protocols []string          `json:"protocols,omitempty"`
	Platforms []listedPlatform  `json:"platforms,omitempty"`
	// Clients ignore these. A runner takes a release's age from the first.
	Published time.Time `json:"published"`
	Reason    string    `json:"reason,omitempty"`
}

type listedPlatform struct {
	OS   string `json:"os"`
	Arch string `json:"arch"`
}

// listedVersions keeps the withdrawn versions where clients do not look. A runner
// reads them, and so can still install one that a unit has locked or pinned.
type listedVersions struct {
	Versions  []listedVersion `json:"versions"`
	Withdrawn []listedVersion `json:"withdrawn,omitempty"`
}

func encodeList(kind published.Kind, offered []published.Summary, form listForm) ([]byte, error) {
	reply := listedVersions{Versions: []listedVersion{}}
	for _, summary := range slices.Backward(offered) {
		entry := listedVersion{Version: summary.Version, Protocols: summary.Protocols, Published: summary.Published, Reason: summary.Reason}
		for _, platform := range summary.Platforms {
			entry.Platforms = append(entry.Platforms, listedPlatform(platform))
		}
		if summary.Withdrawn && !form.withWithdrawn {
			reply.Withdrawn = append(reply.Withdrawn, entry)
		} else {
			reply.Versions = append(reply.Versions, entry)
		}
	}
	switch {
	case form.mirror:
		listed := map[published.Version]struct{}{}
		for _, entry := range reply.Versions {
			listed[entry.Version] = struct{}{}
		}
		return json.Marshal(map[string]map[published.Version]struct{}{"versions": listed})
	case kind == published.Module:
		return json.Marshal(map[string][]listedVersions{"modules": {reply}})
	}
	return json.Marshal(reply)
}
