package cluster

import "syscall"

// PowerCut freezes every process of the cluster and then kills them, so that none sees another's end. It
// returns the daemons. The boot ID stays.
func (c *Cluster) PowerCut() []*Daemon {
	c.t.Helper()
	for _, p := range descendants(c.owns) {
		_ = syscall.Kill(p.pid, syscall.SIGSTOP) // It may have just ended.
	}
	for _, d := range c.daemons {
		d.Stop(syscall.SIGKILL)
	}
	c.must(killAll(c.owns))
	return c.daemons
}
