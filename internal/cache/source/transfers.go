package source

import "github.com/tfcache/tfcache/registry"

// Opening is one caller's opening of a stored archive.
type Opening struct {
	Digest registry.Digest
	Size   int64
	// Downloaded is set if the archive came from its source at this caller's request.
	Downloaded bool
	// Part is set if the caller wants only the size, or a later range of a transfer.
	Part bool
}

// CountOpening counts a hit or a miss once for each transfer, however many requests it
// takes. Clients ask for a module's size before they get it. If that request causes the
// download, it is the miss, and the transfer that follows it is no hit.
func (c *Counters) CountOpening(o Opening) {
	if o.Downloaded {
		c.CountServed(true, o.Size)
		if o.Part {
			c.awaitingTransfer.Store(o.Digest, nil)
		}
		return
	}
	if o.Part {
		return
	}
	_, counted := c.awaitingTransfer.LoadAndDelete(o.Digest)
	if !counted {
		c.CountServed(false, o.Size)
	}
}
