"""The tests of scikit-learn that fail on proxim's classes, by the difference that they detect.

Every reason is listed under "Differences from scikit-learn" in docs/integrations.md. A value holds
test names, or shell-style patterns for names with parameters. The first match counts.
"""

_BINARY_METRICS = "dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"

EXPECTED_FAILURES = {
    "private members": """
        test_auto_algorithm?X[1-9]* test_labelling_distinct
        test_kmeans_init_auto_with_initial_centroids test_n_init_auto
    """,
    "wording of error messages": """
        test_nearest_neighbors_validate_params test_KNeighborsClassifier_raise_on_all_zero_weights
        test_hdbscan_distance_matrix test_hdbscan_too_many_min_samples
        test_hdbscan_precomputed_dense_nan test_invalid_shape_precomputed_dist_matrix
        test_wrong_params
    """,
    "values outside the metric's domain, an indefinite VI, or negative or zero weights": """
        test_pairwise_boolean_distance test_hdbscan_algorithms?haversine-ball_tree?
        test_*_brute_backend*mahalanobis* test_weighted_dbscan
    """
    + " ".join(f"test_*[[-]{name}[]-]*" for name in _BINARY_METRICS),
    "algorithm, copy and verbose have no effect": """
        test_neighbors_validate_parameters test_neighbors_minkowski_semimetric_algo_*
        test_neighbors_metrics test_predict_sparse_ball_kd_tree test_hdbscan_algorithms
        test_hdbscan_precomputed_non_brute test_hdbscan_tree_invalid_metric
        test_hdbscan_cosine_metric_invalid_algorithm test_hdbscan_default_copy_warning
        test_kmeans_verbose test_warning_elkan_1_cluster
    """,
    "connectivity is not supported": """
        test_agglomerative_clustering_distances test_agglomerative_clustering test_identical_points
        test_connectivity_* test_compute_full_tree test_agglomeration_ward_euclidean
        test_precomputed_connectivity_metric_with_2_connected_components
    """,
    "labels are in order of first appearance": """
        test_agglomerative_clustering_with_distance_threshold
    """,
    "ties go to the lowest index": "test_k_and_radius_neighbors_duplicates",
    "float32 rows are computed in float32": "test_lof_dtype_equivalence",
    "a dense precomputed matrix is checked": """
        test_auto_algorithm?X0-* test_dbscan_input_not_modified?None-precomputed?
        test_dbscan_precomputed_metric_with_degenerate_input_arrays
    """,
    "NaN or infinity in HDBSCAN": """
        test_outlier_data test_dbscan_clustering_outlier_data test_hdbscan_sparse
    """,
    "a sparse precomputed graph in HDBSCAN": "test_hdbscan_sparse_distance*",
    "a function gets dense rows": "test_sparse_metric_callable",
}
