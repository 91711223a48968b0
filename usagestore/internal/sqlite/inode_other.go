//go:build !linux

package sqlite

// surelyInPlace is a shortcut that only Linux needs.
func (file) surelyInPlace() bool { return false }
