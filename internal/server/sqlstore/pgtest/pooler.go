package pgtest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// Pool starts PgBouncer before the database, in transaction mode with this many backends, and returns its URL.
// It skips the test if there is none to start.
func (d *Database) Pool(size int) string {
	d.t.Helper()
	if exec.Command("sh", "-c", "PATH=$PATH:/usr/sbin command -v pgbouncer").Run() != nil {
		d.t.Skip("it needs PgBouncer")
	}
	pooler := script("pool", d.dir, strconv.Itoa(size))
	pooler.Stderr = os.Stderr
	if err := pooler.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() {
		_ = pooler.Process.Kill()
		_ = pooler.Wait()
	})
	await(d.t, "PgBouncer", func() bool {
		conn, err := net.Dial("unix", filepath.Join(d.dir, ".s.PGSQL.6432"))
		return err == nil && conn.Close() == nil
	})
	return d.URL + "&port=6432"
}
