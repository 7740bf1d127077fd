// What the source file from `open3dlike gen cpp` needs to find its library and run an op.
#ifndef OPEN3DLIKE_CALL_HPP
#define OPEN3DLIKE_CALL_HPP

#if defined(_WIN32)
// windows.h would define macros such as ERROR and min in every program that includes this.
struct HINSTANCE__;
extern "C" __declspec(dllimport) HINSTANCE__ *__stdcall GetModuleHandleW(const wchar_t *);
extern "C" __declspec(dllimport) unsigned long __stdcall
GetModuleFileNameW(HINSTANCE__ *, wchar_t *, unsigned long);
#elif defined(__APPLE__)
#include <dlfcn.h>
#include <mach-o/dyld.h>
#else
#include <dlfcn.h>
#endif

#include <array>
#include <atomic>
#include <deque>
#include <filesystem>

#include "runtime.hpp"

namespace o3l::detail
{

inline void check(int status)
{
    if (status != O3L_OK)
        throw Error(status, o3l_last_error());
}

// The files of the program and of the runtime. Either may be empty.
inline std::array<std::filesystem::path, 2> loaded_files()
{
#ifdef _WIN32
    auto file_of = [](const wchar_t *name) {
        std::wstring path(32768, L'\0');
        path.resize(GetModuleFileNameW(GetModuleHandleW(name), path.data(), 32768));
        return std::filesystem::path(path);
    };
    return {file_of(nullptr), file_of(L"libopen3dlike_runtime.dll")};
#else
    Dl_info runtime = {};
    bool is_shared = dladdr(dlsym(RTLD_DEFAULT, "o3l_open"), &runtime) != 0;
#ifdef __APPLE__
    std::filesystem::path program = _dyld_get_image_name(0);
#else
    std::error_code ignored;
    std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", ignored);
#endif
    return {program, is_shared ? runtime.dli_fname : ""};
#endif
}

class Library
{
  public:
    constexpr explicit Library(const char *file) : file_(file)
    {
    }

    // A module is never closed, since outputs may outlive any owner that it could have.
    void load(const std::string &path)
    {
        o3l_module *opened = nullptr;
        check(o3l_open(path.c_str(), &opened));
        module_ = opened;
    }

    const o3l_schema *find(const char *name)
    {
        if (!module_)
            load(usual_path());
        if (const o3l_schema *op = o3l_find_op(module_, name))
            return op;
        throw Error(O3L_BAD_LIBRARY, std::string("the library has no op '") + name + "'");
    }

  private:
    std::string usual_path() const
    {
        std::error_code ignored;
        for (std::filesystem::path path : loaded_files())
            if (!path.empty() && std::filesystem::exists(path.replace_filename(file_), ignored)) {
                auto text = path.u8string(); // Of char8_t, from C++20 on.
                return {text.begin(), text.end()};
            }
        throw Error(O3L_BAD_LIBRARY, std::string(file_) +
                                         " is beside neither the program nor the runtime: "
                                         "give its path to load_library");
    }

    const char *file_;
    std::atomic<const o3l_module *> module_ = nullptr;
};

class Call
{
  public:
    template <class... Arguments> Call(const o3l_schema *op, const Arguments &...arguments)
    {
        const o3l_value *values[] = {add(arguments)..., nullptr};
        o3l_results *results = nullptr;
        check(o3l_run(op, values, sizeof...(arguments), nullptr, nullptr, &results));
        results_.reset(results, o3l_free_results);
    }

    template <class T> void get(int place, T &output) const
    {
        read(o3l_result(results_.get(), place), output);
    }

  private:
    o3l_value *make(int kind)
    {
        values_.emplace_back().kind = kind;
        return &values_.back();
    }

    template <class T> o3l_value *make(int kind, T o3l_value::*member, const T &content)
    {
        o3l_value *value = make(kind);
        value->*member = content;
        return value;
    }

    const o3l_value *add(std::int64_t n)
    {
        return make(O3L_KIND_INT, &o3l_value::integer, n);
    }
    const o3l_value *add(double real)
    {
        return make(O3L_KIND_FLOAT, &o3l_value::real, real);
    }

    const o3l_value *add(bool flag)
    {
        return make(O3L_KIND_BOOL, &o3l_value::integer, std::int64_t{flag});
    }

    const o3l_value *add(DType dtype)
    {
        return make(O3L_KIND_DTYPE, &o3l_value::dtype, static_cast<o3l_dtype>(dtype));
    }

    const o3l_value *add(const Handle &handle)
    {
        return handle.value_ ? handle.value_.get() : make(O3L_KIND_NONE);
    }

    const o3l_value *add(const std::string &text)
    {
        o3l_value *value = make(O3L_KIND_STR, &o3l_value::text, text.c_str());
        value->length = static_cast<std::int64_t>(text.size());
        return value;
    }

    const o3l_value *add(const Tensor &tensor)
    {
        o3l_array &array = arrays_.emplace_back();
        array.data = const_cast<void *>(tensor.raw_data());
        array.shape = tensor.shape().data();
        array.rank = static_cast<std::int32_t>(tensor.shape().size());
        array.dtype = static_cast<o3l_dtype>(tensor.dtype());
        array.device_type = O3L_DEVICE_CPU;
        return make<const o3l_array *>(O3L_KIND_ARRAY, &o3l_value::array, &array);
    }

    template <class T> const o3l_value *add(const std::optional<T> &maybe)
    {
        return maybe ? add(*maybe) : make(O3L_KIND_NONE);
    }

    template <class T> const o3l_value *add(const std::vector<T> &list)
    {
        std::vector<const o3l_value *> &items = lists_.emplace_back();
        for (const auto &item : list)
            items.push_back(add(static_cast<const T &>(item)));
        o3l_value *value = make(O3L_KIND_LIST);
        value->items = items.data();
        value->length = static_cast<std::int64_t>(items.size());
        return value;
    }

    static const o3l_value &as(const o3l_value *value, int kind)
    {
        if (!value || value->kind != kind)
            throw Error(O3L_BAD_LIBRARY, "the library has changed: generate the C++ again");
        return *value;
    }

    void read(const o3l_value *value, std::int64_t &n) const
    {
        n = as(value, O3L_KIND_INT).integer;
    }
    void read(const o3l_value *value, double &real) const
    {
        real = as(value, O3L_KIND_FLOAT).real;
    }
    void read(const o3l_value *value, bool &flag) const
    {
        flag = as(value, O3L_KIND_BOOL).integer;
    }

    void read(const o3l_value *value, DType &dtype) const
    {
        dtype = static_cast<DType>(as(value, O3L_KIND_DTYPE).dtype);
    }

    void read(const o3l_value *value, Handle &handle) const
    {
        handle.value_ = {results_, &as(value, O3L_KIND_HANDLE)};
    }

    void read(const o3l_value *value, std::string &text) const
    {
        const o3l_value &given = as(value, O3L_KIND_STR);
        text.assign(given.text, static_cast<std::size_t>(given.length));
    }

    void read(const o3l_value *value, Tensor &tensor) const
    {
        const o3l_array &array = *as(value, O3L_KIND_ARRAY).array;
        tensor = Tensor(array.data, static_cast<DType>(array.dtype),
                        Shape(array.shape, array.shape + array.rank), results_);
    }

    template <class T> void read(const o3l_value *value, std::optional<T> &maybe) const
    {
        if (!value || value->kind != O3L_KIND_NONE)
            read(value, maybe.emplace());
    }

    template <class T> void read(const o3l_value *value, std::vector<T> &list) const
    {
        for (std::int64_t i = 0; i < as(value, O3L_KIND_LIST).length; i++) {
            T item{};
            read(value->items[i], item);
            list.push_back(std::move(item));
        }
    }

    std::deque<o3l_value> values_;
    std::deque<o3l_array> arrays_;
    std::deque<std::vector<const o3l_value *>> lists_;
    std::shared_ptr<o3l_results> results_;
};

} // namespace o3l::detail

#endif
