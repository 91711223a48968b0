//go:build unix

package testserver

import (
	"os"
	"syscall"
)

const canRunServers = true

// The servers refuse to run as root, so root runs them as nobody.
const nobody = 65534

func giveToServers(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

func serverAttributes() *syscall.SysProcAttr {
	attributes := DieWithParent()
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attributes
}
