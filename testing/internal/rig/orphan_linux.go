package rig

import "syscall"

// diesWithParent leaves no child behind, even after kill -9.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
