package solr_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/registry"
)

// officialImage has the installation on PATH, less its modules, with the official image's paths, user and settings.
// Its solr.in.sh has one setting, as in an image that is built from that one.
func officialImage(t *testing.T) registry.Image {
	t.Helper()
	program := func(name string) string {
		path, err := exec.LookPath(name)
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			t.Skip("it needs " + name)
		}
		return path
	}
	script, _ := exec.LookPath("solr")
	solr, java := filepath.Join(program("solr"), "../.."), filepath.Join(program(filepath.Join(script, "../java")),
		"../..")
	const volume, javaHome = "/var/solr", "/opt/java/openjdk"
	files := registry.NewLayer(t).Libraries(java+"/bin/java", java+"/lib/server/libjvm.so").
		Copy(javaHome, java, "jmods", "src.zip", "ct.sym", "*_nocoops.jsa", "legal", "man", "include").
		Copy("/opt/solr-10/bin", solr+"/bin", "solr.in.sh").Copy("/opt/solr-10/server", solr+"/server",
		"*.js", "*.wasm", "*.css", "sample_*").Link("/opt/solr", "solr-10").
		Program("/usr/bin/bash", program("bash")).Program("/usr/bin/ps", program("ps")).Link("/usr/bin/env",
		"/bin/busybox").
		File("/etc/passwd", 0o644, "root:x:0:0::/root:/bin/sh\nsolr:x:8983:8983::/home/solr:/bin/sh\n").
		File("/etc/default/solr.in.sh", 0o664, "SOLR_TIMEZONE=Asia/Tokyo\n").Folder(volume, 0o770, 8983)
	return registry.Image{
		Layers: []*registry.Layer{registry.Base(t), files},
		Config: registry.Config{
			Env: []string{
				"PATH=/opt/solr/bin:" + javaHome + "/bin:/usr/bin:/bin",
				"JAVA_HOME=" + javaHome, "SOLR_INCLUDE=/etc/default/solr.in.sh", "SOLR_HOME=/var/solr/data",
				"SOLR_PID_DIR=/var/solr", "SOLR_LOGS_DIR=/var/solr/logs", "LOG4J_PROPS=/var/solr/log4j2.xml",
				"SOLR_HOST_BIND=0.0.0.0",
				"SOLR_SECURITY_MANAGER_ENABLED=false", // The official image's Java has none.
			},
			User:         "8983",
			WorkingDir:   "/opt/solr",
			Entrypoint:   []string{"docker-entrypoint.sh"},
			Cmd:          []string{"solr-foreground"},
			Volumes:      map[string]struct{}{volume: {}},
			ExposedPorts: map[string]struct{}{"8983/tcp": {}},
		},
	}
}

func TestACloudAndItsEnsembleFromAnImage(t *testing.T) {
	r := newRig(t)
	r.Containerd()
	images := registry.New(t)
	images.Push("private/solr:10", officialImage(t))
	r.router = r.Up()
	r.apply(cloud{nodes: 1, servers: 1}.with(
		fmt.Sprintf("solrImage: {repository: %s/private/solr, tag: 10, imagePullSecret: login}\n%s",
			images.Host, images.Secret("login")),
	)).Exits(0)

	system := call[struct {
		Home string `json:"solr_home"`
		Node string
		JVM  struct {
			JMX struct{ CommandLineArgs []string }
		}
	}](r.client(route), "admin/info/system", "")
	equal(t, "the node's folder and name",
		[]string{system.Home, hostOf(system.Node)}, []string{"/var/solr/data", "search-0.search.internal"})
	args := strings.Join(system.JVM.JMX.CommandLineArgs, " ")
	if !strings.Contains(args, "Asia/Tokyo") || strings.Contains(args, "/var/solr/log4j2.xml") {
		t.Errorf("Java lacks the image's setting, or has a logging file that does not exist: %s", args)
	}
	r.Run("exec", ensemble+"/0", "--", "stat", "-c", "%U", "/var/solr/data/myid").Says("solr")
}
