package bbs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"code.cloudfoundry.org/bbs/models"

	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/registry"
)

// containerSite has a cell whose stack is an image, and returns the same image as a private root file system.
func containerSite(t *testing.T) (_ *site, docker string, _ *registry.Registry) {
	t.Helper()
	s := newSite(t)
	s.Containerd()
	images := registry.New(t)
	image := registry.Image{
		Config: registry.Config{Env: []string{"BUILT=in"}},
		Layers: []*registry.Layer{registry.Base(t).File("/tmp/journal", 0o666, "")},
	}
	s.Cell("cell", "--stack", "linux="+images.Push("linux:1", image))
	images.Push("private/web:2", image)
	s.user = "app"
	return s, "docker://" + images.Host + "/private/web#2", images
}

func TestAnLRPRunsInAContainerOnItsOwnPorts(t *testing.T) {
	s, docker, images := containerSite(t)
	password := images.Password
	router := s.Router("front")
	lrp, app := s.web(2)
	lrp.RootFs, lrp.ImageUsername, lrp.ImagePassword, lrp.MemoryMb = docker, registry.Username, password, 48
	lrp.EnvironmentVariables[0].Value = "/tmp"
	monitor := `path=live; [ -e /tmp/grow ] && path=grow; wget -q -O /dev/null http://127.0.0.1:8080/$path`
	lrp.CheckDefinition, lrp.Monitor = nil, models.WrapAction(s.shell(monitor))
	(*lrp.Routes)["tcp-router"] = new(
		json.RawMessage(`[{"router_group_guid":"g","external_port":5000,"container_port":8080}]`))
	must(t, s.client.DesireLRP(log, trace, lrp))
	first := s.running("web", 2)[0]

	self, err := cluster.Call[steer.Self](s.TransportTo(fmt.Sprintf("%s:%d", first.Address, first.Ports[0].HostPort)),
		http.MethodGet, app.URL("/self"), nil)
	must(t, err)
	for name, want := range map[string]string{
		"BUILT": "in", "PORT": "8080", "HOME": "/home/app", "CF_INSTANCE_IP": first.Address,
		"CF_INSTANCE_PORTS": fmt.Sprintf(`[{"external":%d,"internal":8080}]`, first.Ports[0].HostPort),
	} {
		equal(t, name, self.Env[name], want)
	}
	equal(t, "its user and its folder", fmt.Sprint(self.UID, self.Dir), "1000/home/app")
	equal(t, "what a command beside it sees",
		s.Run("exec", "web/0", "--", "sh", "-c", "id -u; ls bin; hostname -i").Stdout(),
		"1000\napp\n"+self.Env["CF_INSTANCE_INTERNAL_IP"]+"\n")

	s.Await(func() error {
		_, err := cluster.Call[steer.Answer](s.TransportTo(router.IP+":5000"), http.MethodGet, "http://any/", nil)
		return err
	})
	load := router.Load(app)
	update := new(models.DesiredLRPUpdate)
	update.SetImageUsername(registry.Username)
	update.SetImagePassword("expired")
	must(t, s.client.UpdateDesiredLRP(log, trace, "web", update))
	update.SetImagePassword(password)
	must(t, s.client.UpdateDesiredLRP(log, trace, "web", update))
	equal(t, "the revision after new credentials", s.Status("web").Revision, 1)
	images.Down.Store(true) // The cell goes by what the tag last stood for.
	must(t, s.client.RetireActualLRP(log, trace, &first.ActualLRPKey))
	s.AwaitInstance("web", func(i cluster.Instance) bool {
		return i.Index == 0 && i.Ready && i.ID != first.InstanceGuid
	})
	load.Clean()

	// The monitor is under way as the memory runs out, and fails. That must not pass for the cause.
	s.running("web", 2)
	s.Run("exec", "web/1", "--", "sh", "-c", ": >/tmp/grow")
	var reason string
	s.Await(func() error {
		reason = s.actuals("web")[1].CrashReason
		if reason == "" {
			return errors.New("it has not crashed")
		}
		return nil
	})
	equal(t, "its crash", reason, "Exited with status 137 (out of memory)")
}

func TestATaskRunsInItsStacksImage(t *testing.T) {
	s, docker, _ := containerSite(t)
	uploads := make(chan string, 1)
	sink := s.serve(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		uploads <- string(body)
	})
	limited := s.shell(`bin/greet >greeting; ulimit -n >/tmp/result; ln -s /etc/hostname link`)
	limited.ResourceLimits = &models.ResourceLimits{}
	limited.ResourceLimits.SetNofile(77)
	outcomes := map[string]struct {
		rootFS string
		action models.ActionInterface
		want   string
	}{
		"steps": {rootFS, models.Serial(
			s.download("greet", []byte("#!/bin/sh\necho hello from $(id -un)")), limited, &models.UploadAction{
				From: "greeting",
				To:   sink,
				User: s.user,
			},
		), "77\n"},
		// An absolute link leads to the container's file, and never to the machine's.
		"link": {rootFS, s.shell("ln -s /etc/hostname /tmp/result"), "task\n"},
		"vcap": {rootFS, &models.RunAction{
			Path: "sh",
			Args: []string{"-c", "id -u >mine; cp mine /tmp/result"},
			User: "vcap",
		}, "65534\n"},
		"timeout": {rootFS, models.Timeout(s.shell("sleep 1000"), 200_000_000), "exceeded 200ms timeout"},
		"exit":    {rootFS, s.shell("exit 3"), "Exited with status 3"},
		"denied":  {docker, s.shell("true"), "has no public image"},
	}
	for guid, c := range outcomes {
		must(t, s.client.DesireTask(log, trace, guid, domain, &models.TaskDefinition{
			RootFs:     c.rootFS,
			Action:     models.WrapAction(c.action),
			ResultFile: "/tmp/result",
		}))
	}
	for guid, c := range outcomes {
		if task := s.completed(guid); !strings.Contains(task.Result+task.FailureReason, c.want) {
			t.Errorf("%s has the result %q and the failure %q, want %q", guid, task.Result, task.FailureReason, c.want)
		}
	}
	select {
	case body := <-uploads:
		equal(t, "the upload", body, "hello from app\n")
	default:
		t.Error("nothing was uploaded")
	}
}
