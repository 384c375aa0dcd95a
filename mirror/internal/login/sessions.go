package login

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/mirror/internal/access"
	"github.com/tfcache/tfcache/storage"
)

const (
	// recheckAfter is how soon a replica notices that another has revoked a session.
	recheckAfter = time.Minute
	// storeTimeout leaves room for an answer within the ten seconds that clients give.
	storeTimeout = 4 * time.Second
	sweepEvery   = time.Hour
)

// Session is one sign-in. It is stored under a digest of its token, so whoever
// reads the store learns who has signed in, and gains no token.
type Session struct {
	Caller   access.Caller `json:"caller"`
	Issuer   string        `json:"issuer"`
	ClientID string        `json:"client_id"`
	Claims   access.Claims `json:"claims"`
	Created  time.Time     `json:"created"`
	Expires  time.Time     `json:"expires"`
	// Client is set in the record of a code, which that client has yet to swap for a token.
	Client *clientRequest `json:"client,omitempty"`
}

var errNoSession = errors.New("no such sign-in")

// Sessions keeps the sessions. It outlives reloads.
type Sessions struct {
	blobs  storage.Blobs
	folder string
	now    func() time.Time
	recent *lru.Cache[string, checkedSession] // by key

	// revoking keeps a read that began before a revocation from being remembered after it.
	revoking sync.RWMutex
	sweptAt  time.Time
}

type checkedSession struct {
	Session
	at time.Time
}

// NewSessions returns sessions that are of no use until [Sessions.KeepIn] is called.
func NewSessions(now func() time.Time) *Sessions {
	recent, _ := lru.New[string, checkedSession](10_000) // only a size of zero fails
	return &Sessions{now: now, recent: recent}
}

// KeepIn chooses the bucket alone if there is one, since a copy on a disk would outlive a revocation.
func (s *Sessions) KeepIn(cache *store.Store) {
	s.blobs, s.folder = cache.Disk, layout.LocalLogins
	if cache.Bucket != nil {
		s.blobs, s.folder = cache.Bucket, layout.ServerLogins
	}
}

// add stores a session, and returns the new secret that names it.
func (s *Sessions) add(ctx context.Context, prefix string, session Session) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	secret := prefix + rand.Text() + rand.Text()
	raw, err := json.Marshal(session)
	if err == nil {
		err = s.blobs.Put(ctx, layout.Login(s.folder, secret), bytes.NewReader(raw), int64(len(raw)))
	}
	return secret, unavailable(err)
}

// find keeps a session that it has seen through a failure of the store.
func (s *Sessions) find(ctx context.Context, token string) (Session, error) {
	key, now := layout.Login(s.folder, token), s.now()
	known, seen := s.recent.Get(key)
	if seen && now.Sub(known.at) < recheckAfter {
		return known.Session, nil
	}
	s.revoking.RLock()
	defer s.revoking.RUnlock()
	session, err := s.read(ctx, key)
	switch {
	case errors.Is(err, errNoSession):
		s.recent.Remove(key)
		return session, err
	case err != nil && (!seen || ctx.Err() != nil): // the cache has logged the cause, which is not for a stranger
		return session, access.ErrSessionsDown
	case err != nil:
		session = known.Session
	}
	s.recent.Add(key, checkedSession{session, now})
	return session, nil
}

func (s *Sessions) read(ctx context.Context, key string) (session Session, _ error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	raw, err := store.ReadAll(ctx, s.blobs, key)
	if errors.Is(err, fs.ErrNotExist) || err == nil && json.Unmarshal(raw, &session) != nil {
		return Session{}, errNoSession
	}
	return session, unavailable(err)
}

// take returns the session that a secret names, and ends it.
func (s *Sessions) take(ctx context.Context, secret string) (Session, error) {
	key := layout.Login(s.folder, secret)
	session, err := s.read(ctx, key)
	if err != nil {
		return session, err
	}
	return session, s.remove(ctx, key)
}

func (s *Sessions) remove(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := s.blobs.Delete(ctx, key)
	s.revoking.Lock()
	defer s.revoking.Unlock()
	s.recent.Remove(key)
	return unavailable(err)
}

// all reads every session, by key.
func (s *Sessions) all(ctx context.Context) (map[string]Session, error) {
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(16)
	found := map[string]Session{}
	listErr := store.ListAll(ctx, s.blobs, func(info storage.Info) {
		reads.Go(func() error {
			session, err := s.read(ctx, info.Key)
			if errors.Is(err, errNoSession) {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			found[info.Key] = session
			return err
		})
	}, s.folder)
	return found, errors.Join(unavailable(listErr), reads.Wait())
}

// Sweep deletes expired sessions, at most hourly. What it misses, the next one
// finds. Only one goroutine may call it.
func (s *Service) Sweep(ctx context.Context) {
	if s == nil || s.Sessions.now().Sub(s.Sessions.sweptAt) < sweepEvery {
		return
	}
	now := s.Sessions.now()
	s.Sessions.sweptAt = now
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	for info, err := range s.Sessions.blobs.List(ctx, s.Sessions.folder) {
		if err == nil && now.Sub(info.Modified) > s.Life+sweepEvery {
			err = s.Sessions.blobs.Delete(ctx, info.Key)
		}
		if err != nil {
			return
		}
	}
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", access.ErrSessionsDown, err)
}
