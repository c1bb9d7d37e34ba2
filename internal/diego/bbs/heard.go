package bbs

// HeardCell reports whether a foreign cell has called lately. Any goroutine may call it.
func (g *Guest) HeardCell() bool {
	g.contacts.mu.Lock()
	defer g.contacts.mu.Unlock()
	return len(g.contacts.heard) > 0
}
