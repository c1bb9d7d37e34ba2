package kube

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belay-run/belay/internal/artifact/registry"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// This file reads the image of an operator's document, and the Secret that it is pulled with.

const dockerConfigKey = ".dockerconfigjson"

// imageFields gathers the fields that bear on an image, which may come in any order.
type imageFields struct {
	// override is the container's own, and wins.
	name, override string
	policy         value
	// secretLists are those of pull secrets, and secret is the name of one more.
	secretLists []value
	secret      value
	// folders are the annotations that name software on the cells.
	folders []value
}

// Image reads the name of the image.
func (d *Document) Image(v value) { d.image.name = imageName(v) }

// PullPolicy reads an imagePullPolicy.
func (d *Document) PullPolicy(v value) { d.image.policy = v }

// PullSecret reads the name of a Secret with the registry's credentials.
func (d *Document) PullSecret(v value) { d.image.secret = v }

// PullSecrets reads a list of imagePullSecrets.
func (d *Document) PullSecrets(v value) { d.image.secretLists = append(d.image.secretLists, v) }

// imageName is empty for a name that it has refused.
func imageName(v value) string {
	name := v.Text()
	if err := model.ValidateImageName(name); name != "" && err != nil {
		v.Check(err)
		return ""
	}
	return name
}

// chooseImage sets the image and its pull secret. Both stay empty for what the cells have installed.
func (d *Document) chooseImage() {
	image := d.image
	d.Software.Image = cmp.Or(image.override, image.name)
	if d.Software.Image == "" {
		for _, v := range append(image.secretLists, image.policy) {
			Ignore(v, "no image is named")
		}
		return
	}
	for _, v := range image.folders {
		v.Fail("it names a folder on the cells, which a member that runs from an image cannot see",
			"remove it, or the image")
	}
	if !image.policy.IsEmpty() {
		checkPullPolicy(image.policy)
	}
	var names []value
	if !image.secret.IsEmpty() {
		names = append(names, image.secret)
	}
	for _, list := range image.secretLists {
		list.Each(func(v value) {
			v.Object("{name: registry}", fields{"name": func(v value) { names = append(names, v) }})
			Require(v, "name", "name a Secret of the type kubernetes.io/dockerconfigjson")
		})
	}
	d.Software.PullSecret = d.choosePullSecret(names)
}

func checkPullPolicy(v value) {
	switch yamldoc.Choice(v, map[string]string{"always": "pulled", "ifnotpresent": "", "never": "local"}) {
	case "pulled":
		Ignore(v, "the members keep their image until its name changes, or until `belay apply --pull`")
	case "local":
		v.Fail("belay would pull the image from its registry",
			"remove it, and push the image to one that the cells reach")
	}
}

// choosePullSecret takes the first Secret in these files that has a login for the image, or else for its registry,
// or else the first that is not in them, and so may be stored already.
func (d *Document) choosePullSecret(names []value) string {
	var forImage, forRegistry, stored []value
	for _, v := range names {
		name := d.SecretWith(dockerConfigKey)(v)
		secret := d.reader.givenSecret(name + "." + dockerConfigKey)
		if secret == nil {
			if name != "" && d.reader.objects[objectName{kindSecret, name}] == nil {
				stored = append(stored, v)
			}
			continue
		}
		logins, err := registry.ParseLogins(secret.Value)
		if err != nil {
			v.Fail(fmt.Sprintf("cannot pull with the Secret %s: %v", model.Quote(name), err),
				"correct its key "+dockerConfigKey)
			continue
		}
		switch access, err := registry.NewAccess(d.Software.Image, logins); {
		case err != nil:
			Ignore(v, "that Secret has no login for the image's registry")
		case access.HasOwnLogin():
			forImage = append(forImage, v)
		default:
			forRegistry = append(forRegistry, v)
		}
	}
	usable := slices.Concat(forImage, forRegistry, stored)
	if len(usable) == 0 {
		return ""
	}
	chosen := usable[0].Text()
	for _, v := range usable[1:] {
		if v.Text() != chosen {
			Ignore(v, "the image is pulled with "+model.Quote(chosen)+" alone")
		}
	}
	return chosen + "." + dockerConfigKey
}
