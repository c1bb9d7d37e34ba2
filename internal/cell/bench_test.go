package cell_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
)

// BenchmarkStart starts 50 web apps, bare and then as instances, until all are ready.
func BenchmarkStart(b *testing.B) {
	const count = 50
	r := newRig(b)
	receive(r, r.start())
	var bare, kept time.Duration
	for round := 0; b.Loop(); round++ {
		began := time.Now()
		var apps []*exec.Cmd
		for i := range count {
			app := exec.Command(self(b), "web")
			app.Env = []string{"BELAY_IP=" + r.ip.String(), fmt.Sprint("PORT=", 19000+i)}
			r.must(app.Start())
			apps = append(apps, app)
		}
		for i := range count {
			r.eventually("it listens", func() bool {
				conn, err := net.Dial("tcp", fmt.Sprint(r.ip, ":", 19000+i))
				return err == nil && conn.Close() == nil
			})
		}
		bare += time.Since(began)
		for _, app := range apps {
			_, _ = app.Process.Signal(os.Kill), app.Wait()
		}

		began = time.Now()
		id := func(i int) string { return fmt.Sprint("i", round, "-", i) }
		for i := range count {
			spec := r.web()
			spec.Ready = nil
			r.assign(id(i), spec, awaitPort)
		}
		for i := range count {
			r.await(id(i), ready, "")
		}
		kept += time.Since(began)
		for i := range count {
			r.allowStop(id(i))
		}
		for i := range count {
			r.await(id(i), exited, "")
		}
		r.change(func() { clear(r.assignments) })
	}
	b.ReportMetric(bare.Seconds()*1000/float64(b.N), "bare-ms")
	b.ReportMetric(kept.Seconds()*1000/float64(b.N), "cell-ms")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkReplace kills a web app, and assigns another as soon as that is reported, until it is ready.
func BenchmarkReplace(b *testing.B) {
	r := newRig(b)
	r.start()
	r.assign("i0", r.web())
	pid := r.await("i0", ready, "").GetPid()
	for i := 0; b.Loop(); i++ {
		r.must(syscall.Kill(int(pid), syscall.SIGKILL))
		last, next := fmt.Sprint("i", i), fmt.Sprint("i", i+1)
		r.await(last, exited, "")
		r.change(func() { delete(r.assignments, last) })
		r.assign(next, r.web(), func(a *apiv1.Assignment) { a.Index, a.Ports = 0, []int32{20000} })
		pid = r.await(next, ready, "").GetPid()
	}
}
