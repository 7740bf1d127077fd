// Calls ops from C++, with no Python at run time:
//
//     open3dlike gen cpp --only knn_search,reduce_subarrays_sum -o generated
//     c++ -std=c++17 -Igenerated call_from_cpp.cpp generated/ops.cpp $(open3dlike flags)
#include <iostream>

#include "ops.h"

int main()
{
    using open3dlike::KnnSearch;
    std::vector<std::array<float, 3>> points = {{0, 0, 0}, {1, 1, 0}, {3, 0, 0}};
    try {
        KnnSearch found(points, points, 2, KnnSearch::Metric("L1").ReturnDistances(true));
        o3l::Tensor sums =
            open3dlike::ReduceSubarraysSum(found.neighbors_distance, found.neighbors_row_splits);
        for (float sum : sums.to_vector<float>())
            std::cout << sum << '\n';
    } catch (const o3l::Error &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
