package mirror

import (
	"cmp"
	"context"
	"fmt"
	"mime/multipart"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// The restricted namespace is payroll, and all that it holds is called salaries.
const salariesProvider = "registry.opentofu.org/payroll/salaries"

// The callers share a name, so that only their scopes can keep their replies apart.
const payrollTokens = "reader read:payroll # job\nsecret read:pay publish:acme # job\nroot admin\n"

// routeOfServer has the registry's host with which the pattern is to be filled in.
type routeOfServer struct{ method, pattern, host string }

// startListingRoutes starts the server, and returns all of its routes.
func (f *fixture) startListingRoutes() (routes []routeOfServer) {
	seen := make(chan chi.Routes, 1)
	f.options.seeRoutes = func(router chi.Routes) { seen <- router }
	f.start().options.seeRoutes = nil
	testbed.Must(f, chi.Walk(<-seen, func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		routes = append(routes, routeOfServer{method, pattern, "registry.opentofu.org"})
		return nil
	}))
	return routes
}

var routeParameter = regexp.MustCompile(`\{[^}]*\}|\*`)

// target fills in a route, so that it asks about a package of the namespace in every way that it can.
func (r routeOfServer) target(t *testing.T, namespace, job string) string {
	system, arch, _ := strings.Cut(standin.ThisPlatform, "_")
	archive := "terraform-provider-salaries_1.0.0_" + standin.ThisPlatform + ".zip"
	values := map[string]string{
		"{host}": r.host, "{namespace}": namespace, "{type}": "salaries", "{name}": "salaries", "{system}": "null",
		"{version}": "1.0.0", "{os}": system, "{arch}": arch, "{platform}": standin.ThisPlatform, "{digest}": "default", "{file}": "1.0.0.json", "{id}": job,
	}
	if strings.HasPrefix(r.pattern, "/v1/files/") && strings.Contains(r.pattern, "/providers/") {
		values["{name}"], values["{file}"] = archive, archive
	}
	if strings.HasPrefix(r.pattern, "/v1/clients/") {
		values["{name}"] = "x" // a file of a client's release, which a 404 repeats
	}
	return routeParameter.ReplaceAllStringFunc(r.pattern, func(parameter string) string {
		if values[parameter] == "" && r.namesNamespace() {
			t.Errorf("this test needs a value for %s in %s", parameter, r.pattern)
		}
		return cmp.Or(values[parameter], "x")
	})
}

func (r routeOfServer) namesNamespace() bool { return strings.Contains(r.pattern, "{namespace}") }

// queries are the ways in which a route may be asked about the namespace.
func (r routeOfServer) queries(namespace string) []string {
	if r.namesNamespace() {
		return []string{""}
	}
	address := r.host + "/" + namespace + "/salaries"
	return []string{"", "?version=1.0.0&provider=" + address, "?version=1.0.0&module=" + address + "/null", "?match=" + address}
}

// underOwnHost returns the routes that a server answers in another way for its own host name.
func (f *fixture) underOwnHost(routes []routeOfServer) (own []routeOfServer) {
	for _, route := range routes {
		if strings.HasPrefix(route.pattern, "/api/") || strings.Contains(route.pattern, "{host}") && !strings.HasPrefix(route.pattern, "/v1/files/") {
			route.host = strings.TrimPrefix(f.url, "http://")
			own = append(own, route)
		}
	}
	return own
}

// publishSalaries publishes a provider and a module.
func (f *fixture) publishSalaries() {
	files, err := standin.Provider{Address: "payroll/salaries", Version: "1.0.0"}.Dist()
	testbed.Must(f, err)
	var body strings.Builder
	form := multipart.NewWriter(&body)
	for name, content := range files {
		part, err := form.CreateFormFile(strings.TrimSuffix(name, ".asc"), name)
		testbed.Must(f, err)
		_, err = part.Write(content)
		testbed.Must(f, err)
	}
	testbed.Must(f, form.Close())
	f.do(http.MethodPut, "/api/v1/published/providers/payroll/salaries/1.0.0", body.String(), append(as("root"), "Content-Type", form.FormDataContentType())...).is(201)
	module, err := standin.Tarball(map[string]string{"main.tf": `variable "salaries" {}`, "README.md": "# salaries"})
	testbed.Must(f, err)
	f.do(http.MethodPut, "/api/v1/published/modules/payroll/salaries/null/1.0.0", string(module), as("root")...).is(201)
}

// startJob has a reader warm a version, and returns the job's id.
func (f *fixture) startJob(version string, headers ...string) string {
	f.Helper()
	body := fmt.Sprintf(`{"providers":[{"address":%q,"version":%q}],"platforms":[%q]}`, salariesProvider, version, standin.ThisPlatform)
	return decode[struct{ ID string }](f.do(http.MethodPost, "/api/v1/warm", body, headers...).is(202)).ID
}

// readEverything fills the server's caches as a reader. It also shows that the routes are
// filled in well, and returns those that then give away the namespace.
func (f *fixture) readEverything(routes []routeOfServer, job string) (telling []string) {
	for range 2 { // the lists are whole the second time
		telling = nil
		for _, route := range routes {
			if route.method != http.MethodGet {
				continue
			}
			r := f.get(route.target(f.T, "payroll", job), as("reader")...)
			if route.namesNamespace() && r.status >= http.StatusBadRequest {
				f.Errorf("%s: a reader gets %d: %.300s", r.url, r.status, r.body)
			}
			if !route.namesNamespace() && strings.Contains(r.body, "payroll/salaries") {
				telling = append(telling, route.pattern)
			}
		}
	}
	return telling
}

// seesNothing asks every route as a caller who may not read the namespace.
func (f *fixture) seesNothing(routes []routeOfServer, job, token string) {
	for _, route := range routes {
		for _, namespace := range []string{"payroll", "PayRoll", "%70ayroll"} {
			for _, query := range route.queries(namespace) {
				target := route.target(f.T, namespace, job) + query
				if route.method == http.MethodGet {
					f.get(target, as("reader")...) // which leaves a reply in the cache
				}
				r := f.do(route.method, target, "", as(token)...)
				if shown := strings.ToLower(fmt.Sprint(r.header) + r.body); strings.Contains(shown, "salaries") || strings.Contains(shown, "payroll") && route.method == http.MethodGet {
					f.Errorf("%s %s gives away the namespace: %.600s", route.method, r.url, shown)
				}
				if !route.namesNamespace() {
					continue
				}
				absent := f.do(route.method, strings.ReplaceAll(target, "salaries", "absent"), "", as(token)...)
				if r.status != http.StatusNotFound && r.status != http.StatusForbidden || r.status != absent.status || r.body != absent.body {
					f.Errorf("%s %s gives %d %.300s, and for what does not exist %d %.300s", route.method, r.url, r.status, r.body, absent.status, absent.body)
				}
			}
		}
	}
	f.get(f.archiveURL("1.0.0", as(token)...)).is(200) // other namespaces are still open
}

func TestOnlyReadersSeeARestrictedNamespaceOnAnyRoute(t *testing.T) {
	top := prepare(t)
	for _, version := range []string{"1.0.0", "1.1.0"} {
		testbed.Must(t, top.origin.Publish(standin.Provider{Address: "payroll/salaries", Version: version}))
	}
	testbed.Must(t, top.origin.PublishModule("payroll/salaries/null", "1.0.0", map[string]string{"main.tf": ""}))
	policy := &top.options.Policy
	policy.TokenFile, policy.Restrict = top.write("tokens", payrollTokens+"branch read:payroll\n"), []string{"payroll"}
	policy.DenyProviders = []string{"payroll/salaries 0.1.0"}
	routes := top.startListingRoutes()
	routes = append(routes, top.underOwnHost(routes)...)
	below := top.tier("branch")
	below.options.Policy.TokenFile = below.write("tokens", payrollTokens)
	below.start()

	var job string
	for _, f := range []*fixture{top, below} {
		f.publishSalaries()
		job = f.startJob("1.0.0", as("reader")...)
		telling := f.readEverything(routes, job)
		for _, list := range []string{"/api/v1/packages", "/api/v1/published", "/api/v1/rules", "/api/v1/uses", "/api/v1/warm/{id}"} {
			if !slices.Contains(telling, list) {
				t.Errorf("%s does not show the namespace to a reader", list)
			}
		}
		f.seesNothing(routes, job, "secret")
	}

	// A download under way is in the status. An outsider's own job starts none.
	asked, release := top.hold()
	top.get("/api/v1/warm/"+top.startJob("1.1.0", bearer...), bearer...).is(200, "more rights").lacks(`"chosen"`)
	top.startJob("1.1.0", as("reader")...)
	<-asked
	top.get("/api/v1/status", as("reader")...).is(200, "payroll")
	top.get("/api/v1/status", bearer...).is(200).lacks("payroll")
	release()

	// A tier that loses its scope shows what it has cached to nobody, not even its admin.
	top.write("tokens", payrollTokens+"branch\n")
	top.reload()
	below.reload()
	below.seesNothing(slices.DeleteFunc(routes, func(r routeOfServer) bool { return r.method != http.MethodGet }), job, "root")
}

func TestARestrictionEndsTheURLsAndRepliesFromBeforeIt(t *testing.T) {
	f := prepare(t)
	f.options.Policy.TokenFile = f.write("tokens", "secret\nreader publish:ac*\n")
	next := f.options.Policy
	f.options.Reload = func(context.Context) (Policy, error) { return next, nil }
	before := f.start().archiveURL("1.0.0", bearer...)
	f.get(before).is(200)

	next.Restrict = []string{"acme"}
	f.reload()
	f.get(gadgetMirror+"1.0.0.json", bearer...).is(404)
	f.get(before).is(404)
	f.get(before + "&reader=1").is(401)
	f.get(f.archiveURL("1.0.0", as("reader")...)).is(200, f.gadget("1.0.0"))
	f.petArchive(as("reader")...).is(200)
}
