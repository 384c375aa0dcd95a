//go:build !linux

package fastplan

import (
	"errors"
	"net"
)

func peerOf(net.Conn) (pid int, _ error) { return 0, errors.ErrUnsupported }
