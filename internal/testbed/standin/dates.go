package standin

import (
	"net/http"
	"strings"
	"time"
)

// DatesHost is where OpenTofu's registry keeps its release dates.
const DatesHost = "api.opentofu.org"

// SetDate gives a version of a provider or a module a release date at both public
// registries. Their date routes answer 404 for a package with none.
func (g *Registry) SetDate(address, version string, date time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dates = append(g.dates, releaseDate{address, version, date})
}

type releaseDate struct {
	address, version string
	date             time.Time
}

// withDates adds the two registries' date routes to the others.
func (g *Registry) withDates(others http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", others)
	mux.HandleFunc(DatesHost+"/registry/docs/{kind}/{address...}", func(w http.ResponseWriter, r *http.Request) {
		var versions []map[string]string
		for _, d := range g.datesOf(strings.TrimSuffix(r.PathValue("address"), "/index.json")) {
			versions = append(versions, map[string]string{"id": "v" + d.version, "published": d.date.Format(time.RFC3339)})
		}
		replyWithList(w, r, "versions", versions)
	})
	mux.HandleFunc("registry.terraform.io/v2/{kind}/{address...}", func(w http.ResponseWriter, r *http.Request) {
		var included []map[string]map[string]string
		for _, d := range g.datesOf(r.PathValue("address")) {
			if r.FormValue("include") == strings.TrimSuffix(r.PathValue("kind"), "s")+"-versions" {
				included = append(included, map[string]map[string]string{"attributes": {"version": d.version, "published-at": d.date.Format(time.RFC3339)}})
			}
		}
		replyWithList(w, r, "included", included)
	})
	return mux
}

func replyWithList[T any](w http.ResponseWriter, r *http.Request, name string, list []T) {
	if list == nil {
		http.NotFound(w, r)
		return
	}
	reply(w, map[string][]T{name: list})
}

func (g *Registry) datesOf(address string) (found []releaseDate) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, d := range g.dates {
		if d.address == address {
			found = append(found, d)
		}
	}
	return found
}
