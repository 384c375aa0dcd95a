package fastplan

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// peerOf returns the process at the other end of a Unix socket, if it is this user's.
func peerOf(connection net.Conn) (pid int, _ error) {
	raw, err := connection.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *syscall.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	if err = errors.Join(err, controlErr); err != nil {
		return 0, err
	}
	if int(peer.Uid) != os.Geteuid() {
		return 0, errors.New("another user's program has connected to a provider")
	}
	return int(peer.Pid), nil
}
