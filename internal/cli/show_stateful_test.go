package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

func statefulApp(conf, plugins string, s *model.Stateful) *model.Manifest {
	return &model.Manifest{Name: "db", Instances: new(int32(3)), Spec: model.WithDefaults(&model.Spec{
		Command: &model.Command{Shell: "member"}, Stateful: s,
		Files: map[string]*model.File{"conf": {Content: conf}, "plugins": {Content: plugins, OnChange: "load"}},
	})}
}

func compiled(source string) *model.Stateful { return &model.Stateful{Origin: "Queue", Source: source} }

func TestPlanOfAStatefulAppComparesWhatTheUserWrote(t *testing.T) {
	before := statefulApp("a", "a", compiled("spec:\n  plugins: a\n"))
	expect(t, joinLines(planLines([]*apiv1.Change{
		{Before: before, After: statefulApp("a", "b", compiled("spec:\n  plugins: b\n")), Revision: 2},
		{Before: before, After: statefulApp("b", "b", before.Spec.Stateful), Revision: 2, Restarts: 3},
	})), `
db: would be updated (revision 2; nothing restarts; the hook load applies plugins)
@@ -2,4 +2,4 @@
 name: db
 instances: 3
 spec:
-  plugins: a
+  plugins: b

db: would be updated (revision 2; 3 instances to restart)
@@ -4,7 +4,7 @@
 command: member
 files:
   conf:
-    content: a
+    content: b
   plugins:
-    content: a
+    content: b
     on_change: load`)
}

func TestHistoryOfAStatefulAppNamesFilesHooksAndSettings(t *testing.T) {
	changed := func(a, b *model.Manifest) string { return strings.Join(changedFields(a.Spec, b.Spec), " ") }
	guarded := &model.Stateful{MayStop: &model.Command{Shell: "true"}, Hooks: map[string]*model.Hook{"load": {}}}
	expect(t, changed(statefulApp("a", "a", &model.Stateful{}), statefulApp("a", "b", guarded)),
		"files.plugins hooks.load may_stop")
	first := statefulApp("a", "a", compiled("spec: {conf: a}"))
	expect(t, changed(first, statefulApp("b", "a", compiled("spec: {conf: b}"))), "spec.conf")
	expect(t, changed(first, statefulApp("b", "a", first.Spec.Stateful)), "files.conf")
}

func TestEndpointsSayWhoHoldsThem(t *testing.T) {
	expect(t, joinLines(endpointTable([]*apiv1.Endpoint{
		{App: "db", Kind: apiv1.EndpointKind_ENDPOINT_KIND_INGRESS, Name: "db.test", Address: "db.test", Wanted: true},
		{
			App:    "db",
			Kind:   apiv1.EndpointKind_ENDPOINT_KIND_MEMBER,
			Name:   "db-0.db.test",
			Wanted: true,
			UsedBy: []string{"db/2"},
		},
		{
			App:    "db",
			Kind:   apiv1.EndpointKind_ENDPOINT_KIND_HEADLESS,
			Name:   "db-0.db.internal",
			UsedBy: []string{"db/0", "db/1"},
		},
	}, noon)), `
APP  KIND      NAME              ADDRESS  WANTED  USED BY
db   ingress   db.test           db.test  yes     -
db   member    db-0.db.test      -        yes     db/2
db   headless  db-0.db.internal  -        no      still held by db/0, db/1`)
}

var someVolumes = []*apiv1.Volume{
	{Id: "v1", App: "db", Cell: "a", State: apiv1.VolumeState_VOLUME_STATE_DISCARDED},
	{Id: "v2", App: "db", Cell: "a", State: apiv1.VolumeState_VOLUME_STATE_USED},
	{Id: "v3", App: "db", Cell: "b", State: apiv1.VolumeState_VOLUME_STATE_DISCARDED},
	{Id: "v4", App: "db", Index: 1, Cell: "b", State: apiv1.VolumeState_VOLUME_STATE_UNUSED},
}

func TestVolumesAreChosenByIDOrByAnUnambiguousSlot(t *testing.T) {
	for names, want := range map[string]string{
		"db/1 v4": "[v4] <nil>",
		"v1 v2":   "[v2 v1] <nil>",
		"db/0": "[] db/0 has 3 volumes: v2 (used, on a), v1 (discarded, on a), v3 (discarded, on b); " +
			"give the ID of the one to remove",
		"v4 db/2": "[] there is no volume \"db/2\"; `belay volume ls` lists them",
		"db":      "[] db is an app, not a volume; name each as db/INDEX, or by its ID from `belay volume ls db`",
	} {
		chosen, err := chooseVolumes(someVolumes, strings.Fields(names))
		expect(t, fmt.Sprint(mapSlice(chosen, (*apiv1.Volume).GetId), err), want)
	}
}

func TestDiscardTakesTheVolumeOnThatCell(t *testing.T) {
	for line, want := range map[string]string{
		"a db/0":      "[v2] <nil>",
		"b db/0 db/1": "[v3 v4] <nil>",
		"a db/0 db/1": "[] the volume of db/1 is on cell b, not on a; `belay volume ls` says where each is",
		"a db/2":      "[] db/2 has no volume; `belay volume ls` lists them",
	} {
		words := strings.Fields(line)
		expect(t, fmt.Sprint(volumesOn(someVolumes, words[0], words[1:])), want)
	}
}
