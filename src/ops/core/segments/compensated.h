#ifndef COMPENSATED_H
#define COMPENSATED_H

/* Knuth's two-sum, for scalars or vectors: adds `term` to `sum`, and what rounding lost to `lost`.
 */
#define ADD_COMPENSATED(sum, lost, term)                                                           \
    do {                                                                                           \
        __typeof__(sum) term_ = (term), total_ = (sum) + term_, taken_ = total_ - (sum);           \
        (lost) += ((sum) - (total_ - taken_)) + (term_ - taken_);                                  \
        (sum) = total_;                                                                            \
    } while (0)

#endif
