// Package rights says what a caller of the server may do. A handler gets the
// caller's [Rights] with [Of].
//
// A namespace is the "corp" of corp/db and of corp/network/aws, under any host.
package rights

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tfcache/tfcache/internal/remedy"
)

// Errors that the checks of [Rights] wrap.
var (
	// ErrHidden is the same whether or not the namespace holds what was asked for.
	ErrHidden = errors.New("not found, or needs a token with more rights")
	// ErrRefused means that the caller lacks a scope.
	ErrRefused = errors.New("not allowed")
	// ErrUndecided means that the server cannot tell now who may read a namespace.
	ErrUndecided = errors.New("cannot tell who may read this")
)

// Audience says who may read a namespace.
type Audience int

// The audiences, from the widest to the narrowest.
const (
	Everybody Audience = iota
	Readers            // those with a scope for it
	Nobody             // on a tier, a namespace that the upstream hides from the tier itself
)

// Restrictions gives the audience of a namespace, which [Fold] has spelled. An
// error wraps [ErrUndecided].
type Restrictions func(namespace string) (Audience, error)

// Rights are what one caller may do. The zero value reads everything, and can do no more.
type Rights struct {
	Scopes Scopes
	// Restrictions is nil where every namespace is open.
	Restrictions Restrictions
}

type contextKey struct{}

// Of returns the rights of whoever made a request.
func Of(r *http.Request) Rights {
	rights, _ := r.Context().Value(contextKey{}).(Rights)
	return rights
}

// Attach returns a request for which [Of] gives these rights.
func (r Rights) Attach(request *http.Request) *http.Request {
	return request.WithContext(context.WithValue(request.Context(), contextKey{}, r))
}

// Admin reports whether the caller may read and publish everywhere, and see what other callers do.
func (r Rights) Admin() bool { return r.Scopes.admin }

// MayRead is for lists, which leave out whatever the caller may not read.
func (r Rights) MayRead(namespace string) bool { return r.CheckRead(namespace) == nil }

// MayReadAll reports whether the caller may be told why a list is not whole. The cause can name any namespace.
func (r Rights) MayReadAll() bool { return r.Restrictions == nil || r.Admin() }

// MayPublish reports whether the caller may add and withdraw a namespace's versions.
func (r Rights) MayPublish(namespace string) bool { return r.Scopes.publishes(Fold(namespace)) }

// CheckRead is for a request that names a namespace. Call it before looking
// anything up, so that the answer says nothing about what is there.
func (r Rights) CheckRead(namespace string) error {
	if r.Restrictions == nil {
		return nil
	}
	namespace = Fold(namespace)
	audience, err := r.Restrictions(namespace)
	if err != nil || audience == Everybody || audience == Readers && r.Scopes.reads(namespace) {
		return err
	}
	return ErrHidden
}

// CheckPublish is [Rights.MayPublish] with an error for the caller.
func (r Rights) CheckPublish(namespace string) error {
	if r.MayPublish(namespace) {
		return nil
	}
	return remedy.Add(fmt.Errorf("publishing to %q is %w", namespace, ErrRefused),
		fmt.Sprintf("use a token whose line in the server's --token-file is like: TOKEN publish:%s", Fold(namespace)))
}

// CheckAdmin is [Rights.Admin] with an error for the caller.
func (r Rights) CheckAdmin() error {
	if r.Admin() {
		return nil
	}
	return remedy.Add(fmt.Errorf("this is %w", ErrRefused), "use a token whose line in the server's --token-file is like: TOKEN admin")
}
