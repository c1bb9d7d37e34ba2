package model

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
)

func specAndImage(t *testing.T, text, volumes string) (*Spec, ImageSettings) {
	t.Helper()
	spec, image := new(Spec), ImageSettings{Volumes: map[string]struct{}{}}
	if err := prototext.Unmarshal([]byte(text), spec); err != nil {
		t.Fatal(err)
	}
	for volume := range strings.FieldsSeq(volumes) {
		image.Volumes[volume] = struct{}{}
	}
	return spec, image
}

func TestASpecThatWouldLoseDataIsRefused(t *testing.T) {
	const member, idle = `stateful {} `, "nothing uses $BELAY_VOLUME"
	for _, c := range []struct{ spec, volumes, cmd, problem string }{
		{spec: ``},
		{volumes: "/data/ b", problem: "`kind: StatefulApp` to keep it, or `scratch: [/b, /data]`"},
		{volumes: "/a\x1b[2J", problem: `scratch: ["/a\x1b[2J"]`},
		{spec: `image {scratch: "/data"}`, volumes: "/data/ //data/./logs"},
		{spec: `image {scratch: "/"}`, volumes: "/data"},
		{spec: `image {scratch: "/data"}`, volumes: "/database", problem: "[/database]"},
		{spec: `image {scratch: "/data/logs"}`, volumes: "/data", problem: "[/data]"},

		{spec: member, volumes: "/data /data/"},
		{spec: member, volumes: "/a /b", problem: "the VOLUMEs /a, /b"},
		{spec: member + `image {scratch: "/b"}`, volumes: "/a /b"},
		{spec: `stateful {volume: "/data"}`, volumes: "/data/db /data/config"},
		{spec: `stateful {volume: "/data"}`, volumes: "/data /logs", problem: "scratch: [/logs]"},
		{spec: `stateful {volume: "/pg/data"}`, volumes: "/pg", problem: "not inside its volume /pg/data"},
		{spec: `stateful {volume: "/pg/data"} image {scratch: "/pg"}`, volumes: "/pg"},
		{spec: `stateful {volume: "/data"} image {scratch: "/data"}`, volumes: "/data", problem: "both"},

		{spec: member, problem: idle},
		{spec: member + `image {scratch: "/data"}`, volumes: "/data", problem: idle},
		{spec: `stateful {volume: "/data"}`},
		{spec: member + `command {shell: "db $BELAY_VOLUME"}`},
		{spec: member + `command {args: ["db", "${BELAY_VOLUME}/a"]}`},
		{spec: member + `command {args: ["db", "/belay-volume"]}`},
		{spec: member + `command {shell: "db $BELAY_VOLUMES"}`, problem: idle},
		{spec: member + `image {entrypoint {shell: "db $BELAY_VOLUME"}}`},
		{spec: member + `env {key: "A" value: "${BELAY_VOLUME}"}`},
		{spec: member + `env {key: "A" value: "$BELAY_VOLUME"}`, problem: idle},
		{spec: member + `files {key: "a" value {content: "dir ${BELAY_VOLUME}"}}`},
		{spec: member, cmd: "db $BELAY_VOLUME"},
		{spec: member + `command {args: "db"}`, cmd: "db $BELAY_VOLUME", problem: idle},
		{spec: `stateful {before_stop {shell: "ls $BELAY_VOLUME"}}`, problem: idle},
	} {
		spec, image := specAndImage(t, c.spec, c.volumes)
		image.Cmd = []string{c.cmd}
		err := spec.CheckVolumes(image)
		if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

func TestScratchFolders(t *testing.T) {
	for _, c := range []struct{ scratch, volumes, volume, want string }{
		{`"/var", "/cache"`, "/var/a/ /var/b /other", "", "/cache /var/a /var/b"},
		{`"/"`, "", "", ""},
		{`"/"`, "/data /data/a /logs", "/data", "/logs"},
		{`"/data/cache"`, "/data", "/data", "/data/cache"},
		{`"/pg"`, "/pg", "/pg/data", "/pg"},
	} {
		spec, image := specAndImage(t, "image {scratch: ["+c.scratch+"]}", c.volumes)
		if got := strings.Join(spec.ScratchFolders(image, c.volume), " "); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}
