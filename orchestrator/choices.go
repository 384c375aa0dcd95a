package orchestrator

// Route is how a client reaches the cache. The zero value is RouteRegistry.
type Route string

// The routes.
const (
	RouteRegistry Route = "registry" // the client writes its usual lock file
	RouteMirror   Route = "mirror"   // its lock file covers one platform
)

// Link is how a unit gets its providers. The zero value is LinkAuto.
type Link string

// The ways to link.
const (
	LinkAuto    Link = "auto" // a link, or a copy where none can be made
	LinkSymlink Link = "symlink"
	LinkCopy    Link = "copy"
)
