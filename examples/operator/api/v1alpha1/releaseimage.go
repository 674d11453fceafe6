package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// ConditionReady says whether the last look-up succeeded.
	ConditionReady = "Ready"
	// ReasonResolved is the reason when it did. Otherwise the reason is the error's class.
	ReasonResolved = "Resolved"
)

// ReleaseImage asks what an OpenShift release image is.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type ReleaseImage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the question.
	Spec ReleaseImageSpec `json:"spec"`
	// Status is the answer.
	// +optional
	Status ReleaseImageStatus `json:"status,omitzero"`
}

// ReleaseImageSpec names a release and the login for it.
type ReleaseImageSpec struct {
	// Image is the release's own name, by tag or by digest. The cluster's mirror rules apply.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Image string `json:"image"`
	// PullSecretName names a kubernetes.io/dockerconfigjson Secret in the same namespace.
	// Without it, access is anonymous.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	PullSecretName string `json:"pullSecretName,omitempty"`
}

// ReleaseImageStatus describes the release. The description outlasts an outage, but not a refusal,
// a missing image or a change of spec.
type ReleaseImageStatus struct {
	// Version is such as 4.18.3.
	// +optional
	Version string `json:"version,omitempty"`
	// Image is the name in the spec with its digest, whichever mirror answered.
	// +optional
	Image string `json:"image,omitempty"`
	// Architectures are those that the release lists, sorted.
	// +listType=atomic
	// +optional
	Architectures []string `json:"architectures,omitempty"`
	// Conditions has Ready.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ReleaseImageList is a list of ReleaseImages.
//
// +kubebuilder:object:root=true
type ReleaseImageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items are the ReleaseImages.
	Items []ReleaseImage `json:"items"`
}
