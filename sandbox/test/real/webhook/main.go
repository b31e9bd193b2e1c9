// Command webhook admits and converts Widgets, for the tests on real machines. Its certificate is in /tls.
package main

import (
	"encoding/json"
	"log"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func main() {
	http.Handle("/admit", review(admit))
	http.Handle("/convert", review(convert))
	log.Fatal(http.ListenAndServeTLS(":8443", "/tls/tls.crt", "/tls/tls.key", nil))
}

func review[T any](answer func(*T) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body T
		err := json.NewDecoder(r.Body).Decode(&body)
		if err == nil {
			err = answer(&body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
	}
}

// admit labels an object, which must have labels already.
func admit(review *admissionv1.AdmissionReview) error {
	review.Response = &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
		Patch: []byte(`[{"op": "add", "path": "/metadata/labels/admitted", "value": "yes"}]`),
	}
	return nil
}

// convert renames a Widget's one field, which is spec.size in v1 and spec.count in v2.
func convert(review *apiextensionsv1.ConversionReview) error {
	version := review.Request.DesiredAPIVersion
	from, to := "size", "count"
	if version == "example.com/v1" {
		from, to = to, from
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		var widget map[string]any
		if err := json.Unmarshal(raw.Raw, &widget); err != nil {
			return err
		}
		widget["apiVersion"] = version
		if spec, _ := widget["spec"].(map[string]any); spec[from] != nil {
			widget["spec"] = map[string]any{to: spec[from]}
		}
		converted, err := json.Marshal(widget)
		if err != nil {
			return err
		}
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Raw: converted})
	}
	return nil
}
