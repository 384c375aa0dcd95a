package tier

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// retryPause keeps callers from flooding an upstream that has yet to give a usable answer.
const retryPause = time.Second

// Options configures an [Upstream].
type Options struct {
	URL string
	// Token returns the token for the upstream's host, which a reload may change.
	Token func() string
	// Transport may be nil.
	Transport http.RoundTripper
	// Offline makes no request, and goes by what was stored.
	Offline bool
	Log     *zap.Logger
}

// Upstream is the server or mirror that a tier fills itself from.
type Upstream struct {
	options Options
	// root is where a tfcache server would be. It is given, less any /v1/mirror.
	given, root *url.URL
	host        svchost.Hostname
	store       *store.Store

	refreshes flight.Group[struct{}, struct{}]
	updating  sync.Mutex
	state     atomic.Pointer[state]
}

// record is what is stored of an upstream, so that a restart in an outage forgets nothing.
type record struct {
	Kind        Kind        `json:"kind"`
	Description Description `json:"description"`
	// Refused is set while the upstream refuses the tier or never sees its mark. The tier then cannot learn of new restrictions.
	Refused bool `json:"refused,omitempty"`
}

type storedRecord struct {
	record
	Changed time.Time `json:"changed"`
}

// state is the record, and the last probe with its failure.
type state struct {
	record
	rules        rules.Policy // the record's, parsed
	began, ended time.Time
	failure      error
	changes      int
}

func (s *state) usable() bool { return s.Kind != "" && !s.Refused }

// New checks the URL, and makes no request.
func New(options Options) (*Upstream, error) {
	const form = "write it like https://tfcache.example.com, and give a token in TF_TOKEN_<host> or --origin-config"
	given, err := url.Parse(strings.TrimSpace(options.URL))
	if err != nil || given.Scheme != "https" && given.Scheme != "http" || given.User != nil || given.RawQuery != "" || given.Fragment != "" {
		return nil, remedy.Add(errors.New("--upstream takes an https or http URL with no login and no query"), form)
	}
	host, err := hostname.Parse(svchost.ForDisplay(given.Host))
	if err != nil {
		return nil, remedy.Add(fmt.Errorf("--upstream %s has no valid host name", given), form)
	}
	root := *given
	root.Path, root.RawPath = strings.TrimSuffix(strings.TrimRight(given.Path, "/"), route.Mirror)+"/", ""
	if options.Transport == nil {
		options.Transport = outbound.Transport()
	}
	u := &Upstream{options: options, given: given, root: &root, host: host}
	u.state.Store(&state{})
	return u, nil
}

// URL is the upstream's address as it was given, which is a mirror's.
func (u *Upstream) URL() *url.URL { return u.given }

// ServerURL is its address if it is a tfcache server.
func (u *Upstream) ServerURL() *url.URL { return u.root }

// Host is the name under which it has its token.
func (u *Upstream) Host() svchost.Hostname { return u.host }

// Kind is empty for a nil Upstream too.
func (u *Upstream) Kind() Kind {
	if u == nil {
		return ""
	}
	return u.state.Load().Kind
}

// Failure is that of the last attempt to get the upstream's description.
func (u *Upstream) Failure() error { return u.state.Load().failure }

// Recall takes the newest record that the disk or the bucket has, and keeps later ones there.
func (u *Upstream) Recall(ctx context.Context, from *store.Store) {
	if u == nil {
		return
	}
	u.store = from
	var newest storedRecord
	for _, blobs := range from.Tiers() {
		// With no record that can be read, the tier serves nothing until the upstream answers.
		raw, err := store.ReadAll(ctx, blobs, u.key())
		var stored storedRecord
		if err == nil && json.Unmarshal(raw, &stored) == nil && stored.Changed.After(newest.Changed) {
			newest = stored
		}
	}
	if policy, err := u.parseRules(newest.record); err == nil {
		u.state.Store(&state{record: newest.record, rules: policy})
	}
}

func (u *Upstream) key() string { return layout.Upstream(u.root.String()) }

// Refresh asks the upstream to describe itself, and logs a failure. The last description then stays.
func (u *Upstream) Refresh(ctx context.Context) {
	if u == nil {
		return
	}
	_, _ = u.refreshes.Do(ctx, struct{}{}, func() (struct{}, error) { return struct{}{}, u.ask(ctx, 0) })
}

// PassOn is [Upstream.Refresh] for a tier below that asks this one. It shares no
// request with others, since in a loop it would then wait for itself.
func (u *Upstream) PassOn(ctx context.Context, hops int) error {
	if u == nil {
		return nil
	}
	if err := u.ask(ctx, hops); errors.Is(err, ErrLoop) {
		return err
	}
	return u.undecided()
}

func (u *Upstream) ask(ctx context.Context, hops int) error {
	if u.options.Offline {
		return nil
	}
	began := time.Now()
	found, err := u.probe(ctx, hops, u.state.Load().record)
	var policy rules.Policy
	if err == nil {
		policy, err = u.parseRules(found)
	}
	if err != nil {
		err = u.explain(err)
	}
	// A failure on another's behalf may be due to that caller's hops, or to its leaving.
	if err == nil || isShutOut(err) || hops == 0 && ctx.Err() == nil {
		u.update(ctx, state{record: found, rules: policy, began: began, ended: time.Now(), failure: err})
	}
	return err
}

func (u *Upstream) update(ctx context.Context, next state) {
	u.updating.Lock()
	defer u.updating.Unlock()
	old := u.state.Load()
	if old.began.After(next.began) {
		return
	}
	if next.failure != nil {
		next.record, next.rules = old.record, old.rules
		next.Refused = old.Refused || isShutOut(next.failure)
	}
	changed := !reflect.DeepEqual(old.record, next.record)
	if next.changes = old.changes; changed {
		next.changes++
	}
	u.state.Store(&next)
	switch log := u.options.Log; {
	case next.failure == nil && (old.failure != nil || old.began.IsZero() || old.Kind != next.Kind):
		log.Info("the upstream answers", zap.Stringer("url", u.given), zap.String("kind", string(next.Kind)))
	case next.failure != nil && (old.failure == nil || old.failure.Error() != next.failure.Error()):
		log.Error("the upstream cannot be used", zap.Bool("serving_cached", next.usable()), zap.Error(next.failure))
	}
	// A cache that was deleted meanwhile needs the record again.
	if _, err := u.store.Disk.Stat(ctx, u.key()); next.Kind != "" && (err != nil || changed) {
		u.save(context.WithoutCancel(ctx), next.record)
	}
}

// save removes the old record if it cannot be replaced, since that may restrict too little.
func (u *Upstream) save(ctx context.Context, r record) {
	if err := store.Save(ctx, u.store, u.key(), storedRecord{r, time.Now().UTC()}); err != nil {
		u.store.Log.WarnOnce(u.key(), "cannot store what the upstream restricts", zap.Error(errors.Join(err, u.store.Disk.Delete(ctx, u.key()))))
		return
	}
	u.store.Upload(u.key())
}

// Ready fails if the tier may serve nothing, because it does not know what the
// upstream restricts. It asks the upstream first.
func (u *Upstream) Ready(ctx context.Context) error {
	if u == nil {
		return nil
	}
	if s := u.state.Load(); !s.usable() && time.Since(s.ended) > retryPause {
		u.Refresh(ctx)
	}
	return u.undecided()
}

func (u *Upstream) undecided() error {
	s := u.state.Load()
	if s.usable() {
		return nil
	}
	cause := cmp.Or(s.failure, u.explain(errors.New("it has not yet said what it restricts")))
	if errors.Is(cause, ErrLoop) {
		return cause
	}
	return fmt.Errorf("%w: %w", rights.ErrUndecided, cause)
}

// Audience is the upstream's say on who may read a folded namespace.
func (u *Upstream) Audience(namespace string) (rights.Audience, error) {
	if err := u.undecided(); err != nil {
		return rights.Nobody, err
	}
	return u.state.Load().Description.Audience(namespace), nil
}

// Inherited is the description of a server with this upstream, before its own
// restrictions are added. A nil Upstream gives that of a server with none.
func (u *Upstream) Inherited() Description {
	if u == nil {
		return Description{}
	}
	s := u.state.Load()
	inherited := s.Description
	inherited.Depth++
	if s.Kind == Server {
		inherited.Registries = append(slices.Clip(inherited.Registries), u.host)
	}
	return inherited
}

// Redirects is the upstream's value of the header Tfcache-Redirect.
func (u *Upstream) Redirects() string { return u.state.Load().Description.Redirects }

// Changes counts the descriptions that the upstream has given, so that no reply
// outlives the one under which it was built. It is zero for a nil Upstream.
func (u *Upstream) Changes() int {
	if u == nil {
		return 0
	}
	return u.state.Load().changes
}

// Confirmation returns a function that fails once the upstream's restrictions differ from
// those of now. A tier may learn of a new one by fetching the very package that it covers.
func (u *Upstream) Confirmation() func() error {
	before := u.state.Load()
	return func() error {
		was, is := before.Description, u.state.Load().Description
		if slices.Equal(was.Restricted, is.Restricted) && slices.Equal(was.Hidden, is.Hidden) {
			return nil
		}
		return fmt.Errorf("%w: the upstream's restrictions have just changed; try again", rights.ErrUndecided)
	}
}

// Publishes reports whether a host is the name of a tfcache server above this one.
func (u *Upstream) Publishes(host svchost.Hostname) bool {
	return u.Kind() == Server && (host == u.host || slices.Contains(u.state.Load().Description.Registries, host))
}

// API returns a client of the upstream. It reports false unless that is a tfcache server that may be asked.
func (u *Upstream) API(ctx context.Context) (serverapi.Client, bool) {
	if u == nil || u.options.Offline || u.Ready(ctx) != nil || u.Kind() != Server {
		return serverapi.Client{}, false
	}
	return serverapi.Client{Server: u.root, Token: u.options.Token(), Transport: u.Marking(u.options.Transport)}, true
}
