// Prints what generated classes give, as Python literals for a test to compare with Python's.
#include <iomanip>
#include <iostream>

#include "awkward/ops_internal.h"
#include "ours/ops_internal.h"
#include "overlaid/ops_internal.h"
#include "plain/ops.h"

static void show(std::int64_t number) { std::cout << number; }
static void show(bool flag) { std::cout << (flag ? "True" : "False"); }
static void show(o3l::DType dtype) { std::cout << static_cast<o3l_dtype>(dtype); }

static void show(double real)
{
    std::cout << "float('" << std::setprecision(17) << real << "')";
}

static void show(const std::string &text)
{
    std::cout << "bytes([";
    for (unsigned char byte : text)
        std::cout << +byte << ',';
    std::cout << "]).decode()";
}

template <class T> void show(const std::optional<T> &maybe);

template <class T> void show(const std::vector<T> &list);

static void show(const o3l::Tensor &tensor)
{
    o3l_dtype dtype = static_cast<o3l_dtype>(tensor.dtype());
    const unsigned char *bytes = static_cast<const unsigned char *>(tensor.raw_data());
    std::cout << "array(" << dtype << ",[";
    for (std::int64_t i = 0; i < tensor.size() * o3l_item_bytes(dtype); i++)
        std::cout << +bytes[i] << ',';
    std::cout << "],";
    show(tensor.shape());
    std::cout << ')';
}

template <class T> void show(const std::optional<T> &maybe)
{
    if (maybe)
        show(*maybe);
    else
        std::cout << "None";
}

template <class T> void show(const std::vector<T> &list)
{
    std::cout << '[';
    for (const auto &item : list) {
        show(static_cast<const T &>(item));
        std::cout << ',';
    }
    std::cout << ']';
}

template <class... T> void line(const T &...values)
{
    ((show(values), std::cout << ','), ...);
    std::cout << '\n';
}

template <class F> void failure(F call)
{
    try {
        call();
    } catch (const o3l::Error &error) {
        line(std::int64_t{error.status()}, std::string(error.what()));
    }
}

static void echo(const plain::Echo &e)
{
    line(e.out0, e.out1, e.out2, e.out3, e.out4, e.out5, e.out6, e.out7, e.out8);
}

int main(int, char **argv)
{
    failure([] { plain::Zeros(); });
    plain::load_library(argv[1]);
    overlaid::load_library(argv[1]);
    new_::load_library(argv[2]);

    using open3dlike::KnnSearch;
    std::vector<std::array<float, 3>> points(200);
    for (int i = 0; i < 600; i++)
        points[i / 3][i % 3] = static_cast<float>(i * i % 101);
    double queries[2][3] = {{1, 2, 3}, {50, 60, 70}};
    KnnSearch found(points, queries, 8,
                    KnnSearch::Metric("L1").IndexDtype(o3l::DType::Int64).ReturnDistances(true));
    line(found.neighbors_index, found.neighbors_row_splits, found.neighbors_distance);
    auto batch = KnnSearch::PointsRowSplits({0, 50, 200}).QueriesRowSplits({0, 1, 2});
    o3l::Tensor outlives = KnnSearch(points, queries, 2, batch).neighbors_index;
    line(outlives, open3dlike::FixedRadiusSearch(points, queries, 30.0).neighbors_index);

    using plain::Echo;
    echo(Echo());
    echo(Echo(Echo::Count(-7).Flag(false).Dtype(o3l::DType::Uint16).Flags({true, false})
                  .Words({"a", "é"}).Reals({})));
    std::vector<o3l::Tensor> parts = plain::Split({1, 2, 3}, {1, 2});
    line(parts, plain::Lengths({parts[1], std::nullopt, std::array<bool, 3>{}}).out);
    o3l::Handle table = plain::MakeTable(std::vector<float>{5, 7});
    line(double{plain::LookUp(table, 1)}, plain::Zeros(plain::Zeros::Size({2, 3})).out);

    overlaid::Denoise denoised({-3.0, 0.25, 2.0}, overlaid::Denoise::ReturnMask(true));
    line(denoised.kept, denoised.mask, overlaid::Threshold(denoised.kept).mask);
    overlaid::internal::CheckCloud checked(points);

    line(new_::Quote().same, new_::internal::Any(3, new_::internal::Any::AB_(5)).out1);
    new_::Class named(1, 2, 3, 4, new_::Class::Class_1(5));
    line(named.self, named.index, named.Class_, named.int_, named.delete_, named.float_, named.EOF_);

    failure([&] { KnnSearch(points, points, 0); });
    failure([&] { outlives.data<float>(); });
    failure([&] { outlives.reshaped({5}); });
    failure([&] { plain::LookUp(o3l::Handle(), 0); });
}
