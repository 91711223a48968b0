//go:build !unix

package testserver

import "syscall"

const canRunServers = false

func giveToServers(string) error { return nil }

func serverAttributes() *syscall.SysProcAttr { return nil }
