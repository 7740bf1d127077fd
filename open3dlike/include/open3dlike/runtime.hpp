// The C++17 types that `open3dlike gen cpp` builds on, over runtime.h. They are the same for every
// op library, so one library's outputs are another's inputs.
#ifndef OPEN3DLIKE_RUNTIME_HPP
#define OPEN3DLIKE_RUNTIME_HPP

#include <array>
#include <complex>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime.h"

namespace o3l {

/// Any failure. `status()` is one of op.h's, such as O3L_BAD_VALUE.
class Error : public std::runtime_error {
public:
    Error(int status, const std::string &message) : std::runtime_error(message), status_(status) {}
    int status() const noexcept { return status_; }

private:
    int status_;
};

enum class DType : o3l_dtype {
    Bool = O3L_BOOL,
    Int8 = O3L_I8,
    Int16 = O3L_I16,
    Int32 = O3L_I32,
    Int64 = O3L_I64,
    Uint8 = O3L_U8,
    Uint16 = O3L_U16,
    Uint32 = O3L_U32,
    Uint64 = O3L_U64,
    Float16 = O3L_F16,
    BFloat16 = O3L_BF16,
    Float32 = O3L_F32,
    Float64 = O3L_F64,
    Complex64 = O3L_C64,
    Complex128 = O3L_C128,
};

using Shape = std::vector<std::int64_t>;

namespace detail {

template <class T>
constexpr bool is_complex =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;
// Not char, or any string literal would pass for an array.
template <class T>
constexpr bool is_number =
    is_complex<T> || std::is_same_v<T, float> || std::is_same_v<T, double> ||
    (std::is_integral_v<T> && !std::is_same_v<T, char>);

// A number, or nested arrays of numbers whose lengths are part of the type.
template <class T> struct Block {
    using Number = std::remove_cv_t<T>;
    static void add_axes(Shape &) {}
};
template <class T, std::size_t N> struct Block<std::array<T, N>> {
    using Number = typename Block<T>::Number;
    static void add_axes(Shape &shape)
    {
        shape.push_back(N);
        Block<T>::add_axes(shape);
    }
};
template <class T, std::size_t N> struct Block<T[N]> : Block<std::array<T, N>> {};

template <class T> using IfNumber = std::enable_if_t<is_number<T>, int>;
template <class T> using IfBlock = IfNumber<typename Block<T>::Number>;

template <class T> Shape shape_of(Shape leading)
{
    Block<T>::add_axes(leading);
    return leading;
}

class Call;

} // namespace detail

template <class T, detail::IfNumber<T> = 0> constexpr DType dtype_of()
{
    constexpr o3l_dtype code = std::is_same_v<T, bool>       ? 6
                               : detail::is_complex<T>       ? 5
                               : std::is_floating_point_v<T> ? 2
                               : std::is_unsigned_v<T>       ? 1
                                                             : 0;
    return static_cast<DType>(code | 8 * sizeof(T) << 8 | 1U << 16);
}

/// A read-only array in C order. Copies share its data. It owns the data of an op's output, of a
/// temporary and of a braced list. It only views a pointer or a named container, which must outlive
/// the calls that use it.
class Tensor {
public:
    Tensor() = default;

    Tensor(const void *data, DType dtype, Shape shape, std::shared_ptr<const void> owner = nullptr)
        : data_(data), dtype_(dtype), shape_(std::move(shape)), owner_(std::move(owner))
    {
    }

    template <class T, detail::IfNumber<T> = 0>
    Tensor(const T *data, Shape shape) : Tensor(data, dtype_of<T>(), std::move(shape))
    {
    }

    /// A `std::vector<std::array<float, 3>>` has shape [N, 3].
    template <class T, detail::IfBlock<T> = 0>
    Tensor(const std::vector<T> &values)
        : Tensor(values.data(), dtype_of<typename detail::Block<T>::Number>(),
                 detail::shape_of<T>({static_cast<std::int64_t>(values.size())}))
    {
    }

    template <class T, detail::IfBlock<T> = 0> Tensor(std::vector<T> &&values)
    {
        auto kept = std::make_shared<const std::vector<T>>(std::move(values));
        *this = Tensor(*kept);
        owner_ = std::move(kept);
    }

    template <class T, detail::IfBlock<T> = 0>
    Tensor(const std::vector<T> &&values) : Tensor(std::vector<T>(values))
    {
    }

    /// A number, which has no axes, a `std::array` or a C array.
    template <class T, class B = std::remove_cv_t<std::remove_reference_t<T>>,
              detail::IfBlock<B> = 0>
    Tensor(T &&block)
        : Tensor(&block, dtype_of<typename detail::Block<B>::Number>(), detail::shape_of<B>({}))
    {
        if constexpr (detail::is_number<B> || !std::is_lvalue_reference_v<T>) {
            auto kept = std::make_shared<const B>(block);
            data_ = kept.get();
            owner_ = std::move(kept);
        }
    }

    template <class T, detail::IfNumber<T> = 0> Tensor(std::initializer_list<T> values)
    {
        // Not std::vector<T>, which packs bools into bits.
        std::vector<std::array<T, 1>> kept;
        for (const T &value : values)
            kept.push_back({value});
        *this = Tensor(std::move(kept)).reshaped({static_cast<std::int64_t>(values.size())});
    }

    DType dtype() const noexcept { return dtype_; }
    const Shape &shape() const noexcept { return shape_; }
    const void *raw_data() const noexcept { return data_; }

    std::int64_t size() const
    {
        std::int64_t count = 1;
        for (std::int64_t length : shape_)
            if (length < 0 || __builtin_mul_overflow(count, length, &count))
                throw Error(O3L_BAD_VALUE, "Tensor: the shape is negative or too large");
        return count;
    }

    /// Throws unless T is the dtype.
    template <class T> const T *data() const
    {
        if (dtype_of<T>() != dtype_)
            throw Error(O3L_BAD_TYPE, "Tensor: the type asked for is not its dtype");
        return static_cast<const T *>(data_);
    }

    template <class T> std::vector<T> to_vector() const
    {
        return std::vector<T>(data<T>(), data<T>() + size());
    }

    /// The same data. Throws unless the sizes agree.
    Tensor reshaped(Shape shape) const
    {
        Tensor other(data_, dtype_, std::move(shape), owner_);
        if (other.size() != size())
            throw Error(O3L_BAD_VALUE, "Tensor: cannot reshape " + std::to_string(size()) +
                                           " values to " + std::to_string(other.size()));
        return other;
    }

private:
    const void *data_ = nullptr;
    DType dtype_ = DType::Float32;
    Shape shape_ = {0};
    std::shared_ptr<const void> owner_;
};

/// State that one op returns for others of its library. Copies share it.
class Handle {
    friend class detail::Call;
    std::shared_ptr<const o3l_value> value_;
};

} // namespace o3l

#endif
