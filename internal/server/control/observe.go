package control

// Findings is how many changes the audits have had to make. Any goroutine may call it.
func (c *Controller) Findings() int64 { return c.findings.Load() }
